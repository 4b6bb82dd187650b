//! The operator under test, as a child process that knows only the local control plane and the emulated clouds.

use std::{
    env, fs,
    path::PathBuf,
    process::ExitStatus,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use crate::process::{Port, Process};

/// The unit of CPU time in `/proc`, which Linux fixes for all programs.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The `nodetide` binary: `NODETIDE`, else the one built in the same profile as the running program.
pub fn binary() -> Result<PathBuf> {
    if let Some(path) = env::var_os("NODETIDE") {
        return fs::canonicalize(&path).with_context(|| format!("NODETIDE names {}", path.display()));
    }
    // Binaries lie in the profile's directory, and tests one level down.
    let own = env::current_exe()?;
    let built = own.ancestors().skip(1).take(2).map(|directory| directory.join("nodetide")).find(|path| path.is_file());
    built.context("there is no nodetide binary: run `cargo build --workspace`, or set NODETIDE")
}

/// How to start an operator.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    /// Whether it takes part in leader election.
    pub leader_elect: bool,
    /// Its kubeconfig, if not the administrator's.
    pub kubeconfig: Option<PathBuf>,
    /// Further arguments of `nodetide run`.
    pub arguments: Vec<String>,
}

/// A handle on a running operator. The process ends with the last handle.
#[derive(Clone)]
pub struct Operator(Arc<Mutex<Running>>);

struct Running {
    process: Process,
    port: Port,
    told_to_end: bool,
}

impl Operator {
    /// Starts `nodetide run` with nothing but `env` in its environment.
    pub(crate) fn start(launch: &Launch, env: Vec<(String, String)>, log: PathBuf) -> Result<Self> {
        let port = Port::reserve()?;
        let directory = log.parent().context("the log lies in no directory")?.to_owned();
        let kubeconfig = launch.kubeconfig.as_ref().map(std::path::absolute).transpose()?;
        let process = Process::spawn(&binary()?, log, |command| {
            command.arg("run").arg(format!("--leader-elect={}", launch.leader_elect));
            command.arg(format!("--http-address={}", port.address())).args(&launch.arguments);
            command.current_dir(directory).env_clear().envs(env).envs(kubeconfig.map(|path| ("KUBECONFIG", path)))
        })?;
        Ok(Self(Arc::new(Mutex::new(Running { process, port, told_to_end: false }))))
    }

    /// Sends SIGKILL, and waits until it is gone.
    pub async fn kill(&self) -> Result<()> {
        self.end(Signal::SIGKILL).await.map(drop)
    }

    /// Sends SIGKILL, whatever other handles there are.
    pub(crate) fn discard(&self) -> Result<()> {
        self.lock().process.signal(Signal::SIGKILL)
    }

    /// Sends SIGTERM, and waits until it exits.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.end(Signal::SIGTERM).await
    }

    /// Freezes it, as a stalled machine would.
    pub fn pause(&self) -> Result<()> {
        self.lock().process.signal(Signal::SIGSTOP)
    }

    /// Lets it go on.
    pub fn resume(&self) -> Result<()> {
        self.lock().process.signal(Signal::SIGCONT)
    }

    /// How it ended, if it did so without being told to.
    pub fn crash(&self) -> Option<ExitStatus> {
        let mut running = self.lock();
        running.process.exit_status().filter(|_| !running.told_to_end)
    }

    /// Everything that it has logged.
    pub fn log(&self) -> String {
        self.lock().process.log()
    }

    /// The last lines that it logged.
    pub fn log_tail(&self, lines: usize) -> String {
        self.lock().process.log_tail(lines)
    }

    /// The body of a successful reply from its HTTP port, for a path such as `/metrics`.
    pub async fn get(&self, path: &str) -> Result<String> {
        let url = format!("http://{}{path}", self.lock().port.address());
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30)).build()?;
        Ok(client.get(url).send().await?.error_for_status()?.text().await?)
    }

    /// The CPU time that it has used. Linux only.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        let (_, after_name) = stat.rsplit_once(')').context("/proc has changed its format")?;
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        Ok(CLOCK_TICK * user_and_system.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
    }

    /// The most memory that it has had resident. Linux only.
    pub fn peak_memory_mib(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kib.context("/proc has changed its format")?.parse::<f64>()? / 1024.0)
    }

    async fn end(&self, signal: Signal) -> Result<ExitStatus> {
        self.lock().told_to_end = true;
        self.lock().process.signal(signal)?;
        let deadline = tokio::time::Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(status) = self.lock().process.exit_status() {
                return Ok(status);
            }
            ensure!(tokio::time::Instant::now() < deadline, "the operator is still running a minute after {signal}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        let path = format!("/proc/{}/{name}", self.lock().process.id());
        fs::read_to_string(&path).context(path)
    }

    fn lock(&self) -> MutexGuard<'_, Running> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
