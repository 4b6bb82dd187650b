//! What counts as proof that a watch is current, against a model of the API server and of a proxy before it.

use super::*;

const FAILING: &str = "the watch of pods is failing";

/// What stands between us and the watches of pods.
#[derive(Clone, Copy, Default)]
enum Proxy {
    #[default]
    Sound,
    /// It opens them, and neither delivers nor ends them.
    Hangs,
    /// It delivers everything so many seconds late.
    Lags(u64),
    /// It ends them on time, and delivers nothing.
    Drops,
    /// It ends them on time, and has by then delivered one event.
    Trickles,
}

/// What moves the watch cache's version, which is what bookmarks tell of.
#[derive(Clone, Copy, Default, PartialEq)]
enum Cache {
    /// Only a change to a pod, as with an etcd that cannot report its progress.
    #[default]
    FollowsPods,
    /// A consistent list too.
    FollowsEtcd,
    /// There is none.
    Off,
}

#[derive(Default)]
struct Model {
    revision: u64,
    /// Each pod, with the revision that made it.
    pods: Vec<(u64, Value)>,
    proxy: Proxy,
    cache: Cache,
    /// Whether nothing else in the cluster is written, not even a Lease.
    frozen: bool,
    /// How far the watch cache knows etcd to be.
    cached: u64,
    lists: usize,
}

impl Model {
    fn create(&mut self, name: &str) {
        self.revision += 1;
        self.cached = self.revision;
        let mut pod = pod(name);
        pod["metadata"]["resourceVersion"] = json!(self.revision.to_string());
        self.pods.push((self.revision, pod));
    }

    fn list(&mut self, query: &str) -> Value {
        self.revision += u64::from(!self.frozen);
        self.lists += usize::from(!is_probe(query));
        if parameter(query, "resourceVersion") == Some(0) && self.cache != Cache::Off {
            return json!({"metadata": {"resourceVersion": self.cached.to_string()}, "items": []});
        }
        if self.cache == Cache::FollowsEtcd {
            self.cached = self.revision;
        }
        let items: Vec<_> = self.pods.iter().map(|(_, pod)| pod).collect();
        json!({"metadata": {"resourceVersion": self.revision.to_string()}, "items": items})
    }

    /// All that a watch from this version delivers.
    fn lines(&self, from: u64) -> String {
        let newer = self.pods.iter().filter(|(made, _)| *made > from);
        let mut events: Vec<_> = newer.map(|(_, pod)| event("ADDED", pod.clone())).collect();
        if self.cached > from && self.cache != Cache::Off {
            events.push(bookmark(self.cached));
        }
        match self.proxy {
            Proxy::Drops => events.clear(),
            Proxy::Trickles => events.truncate(1),
            _ => {}
        }
        events.iter().map(line).collect()
    }
}

type Shared = Arc<Mutex<Model>>;

/// Watches a cluster with the pod `a`, until all is in sync. Every other kind is empty and never changes.
async fn watching(mut model: Model) -> (Watching, Shared) {
    model.revision = 1000;
    model.create("a");
    let model = Arc::new(Mutex::new(model));
    let served = model.clone();
    let api = ApiServer::scripted(move |request| {
        let (query, model) = (request.uri().query().unwrap_or_default(), served.clone());
        let pods = request.uri().path() == "/api/v1/pods";
        let (Some(seconds), Some(from)) = (parameter(query, "timeoutSeconds"), parameter(query, "resourceVersion"))
        else {
            let empty = json!({"metadata": {"resourceVersion": "1"}, "items": []});
            return (200, if pods { model.lock().unwrap().list(query) } else { empty }.to_string().into());
        };
        let delay = match model.lock().unwrap().proxy {
            Proxy::Hangs if pods => 1_000_000,
            Proxy::Lags(lag) if pods => lag,
            _ => 0,
        };
        let body = async move {
            tokio::time::sleep(Duration::from_secs(seconds + delay)).await;
            Ok::<_, Infallible>(if pods { model.lock().unwrap().lines(from) } else { String::new() })
        };
        (200, Body::from_stream(stream::once(body)))
    });
    let mut watching = Watching::of(&api, Arc::default());
    watching.run(1).await;
    (watching, model)
}

/// Checks that the view is stale for this reason at every moment of so many seconds.
async fn stays_stale(watching: &mut Watching, seconds: u64, reason: &str) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while let Ok(Some(update)) = tokio::time::timeout_at(deadline, watching.updates.recv()).await {
        watching.view.apply(update);
        assert_eq!(watching.view.staleness().as_deref(), Some(reason));
    }
}

async fn recovers(watching: &mut Watching, model: &Shared) {
    model.lock().unwrap().proxy = Proxy::Sound;
    watching.run(70).await;
    assert_eq!(watching.view.staleness(), None);
    assert_eq!(names(&watching.view).len(), model.lock().unwrap().pods.len());
}

#[tokio::test(start_paused = true)]
async fn a_quiet_cluster_is_never_stale_and_seldom_listed() {
    for (cache, most_lists) in [(Cache::FollowsPods, 1), (Cache::FollowsEtcd, 1), (Cache::Off, 31)] {
        let (mut watching, model) = watching(Model { cache, ..Model::default() }).await;
        assert_eq!(watching.run(3600).await, [""; 0]);
        assert!(model.lock().unwrap().lists <= most_lists);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_opens_and_says_nothing_has_not_recovered() {
    let (mut watching, model) = watching(Model { proxy: Proxy::Hangs, ..Model::default() }).await;
    model.lock().unwrap().create("b");
    watching.run(50).await;
    stays_stale(&mut watching, 600, FAILING).await;
    recovers(&mut watching, &model).await;
    assert_eq!(model.lock().unwrap().lists, 1);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_lags_is_read_but_stays_stale() {
    let (mut watching, model) = watching(Model { proxy: Proxy::Lags(20), ..Model::default() }).await;
    watching.run(50).await;
    model.lock().unwrap().create("b");
    stays_stale(&mut watching, 600, FAILING).await;
    assert_eq!(names(&watching.view), ["a", "b"]);
    recovers(&mut watching, &model).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_cleanly_but_loses_changes_is_found_out() {
    for frozen in [false, true] {
        let (mut watching, model) = watching(Model { proxy: Proxy::Drops, frozen, ..Model::default() }).await;
        model.lock().unwrap().create("b");
        watching.run(50).await;
        assert_eq!(names(&watching.view), ["a", "b"]);
        for minute in 0..10 {
            model.lock().unwrap().create(&format!("c{minute}"));
            stays_stale(&mut watching, 60, "the watch of pods misses changes").await;
        }
        recovers(&mut watching, &model).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_speaks_but_falls_behind_is_found_out() {
    let (mut watching, model) = watching(Model { proxy: Proxy::Trickles, ..Model::default() }).await;
    for number in 0..100 {
        model.lock().unwrap().create(&format!("b{number}"));
    }
    assert_eq!(watching.run(50).await, ["the watch of pods misses changes"]);
    assert_eq!(names(&watching.view).len(), 101);
}

#[tokio::test(start_paused = true)]
async fn a_version_ahead_of_the_api_server_brings_a_list() {
    let (mut watching, model) = watching(Model::default()).await;
    *model.lock().unwrap() = Model::default();
    model.lock().unwrap().create("restored");
    assert_eq!(watching.run(45).await, ["pods are being listed again"]);
    assert_eq!((names(&watching.view), watching.view.staleness()), (vec!["restored"], None));
}

#[tokio::test(start_paused = true)]
async fn without_a_watch_cache_a_list_ends_the_doubt() {
    let (mut watching, model) = watching(Model { proxy: Proxy::Hangs, cache: Cache::Off, ..Model::default() }).await;
    assert_eq!(watching.run(50).await, [FAILING]);
    recovers(&mut watching, &model).await;
}
