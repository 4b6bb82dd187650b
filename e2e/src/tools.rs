//! Finds the programs that tests run, and installs those that are missing.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// A program, and the conda-forge package that has it.
#[derive(Debug, Clone, Copy)]
pub struct Tool {
    /// The name of its executable.
    pub program: &'static str,
    /// The package, with its version where that matters.
    pub package: &'static str,
}

/// The newest that conda-forge has.
const KUBERNETES_SERVER: &str = "kubernetes-server=1.34";
/// Names another version of the control plane, such as `1.30`.
const VERSION_VARIABLE: &str = "NODETIDE_KUBERNETES";

/// The control plane's store.
pub const ETCD: Tool = Tool { program: "etcd", package: "etcd" };
/// The API server.
pub const API_SERVER: Tool = Tool { program: "kube-apiserver", package: KUBERNETES_SERVER };
/// The scheduler.
pub const SCHEDULER: Tool = Tool { program: "kube-scheduler", package: KUBERNETES_SERVER };
/// Helm.
pub const HELM: Tool = Tool { program: "helm", package: "kubernetes-helm" };
/// The built-in controllers.
pub const CONTROLLER_MANAGER: Tool = Tool { program: "kube-controller-manager", package: KUBERNETES_SERVER };
/// The command-line client.
pub const KUBECTL: Tool = Tool { program: "kubectl", package: "kubernetes-client=1.34" };

impl Tool {
    /// Looks in `KUBEBUILDER_ASSETS`, then on `PATH`, then in the cache, where it installs the package if need be.
    /// A control plane of a version that was asked for comes only from the cache.
    pub fn path(self) -> Result<PathBuf> {
        if self.package == KUBERNETES_SERVER
            && let Some(version) = env::var(VERSION_VARIABLE).ok().filter(|version| !version.is_empty())
        {
            return self.cached(&format!("kubernetes-server={version}"));
        }
        match find(self.program, "KUBEBUILDER_ASSETS").or_else(|| find(self.program, "PATH")) {
            Some(path) => Ok(path),
            None => self
                .cached(self.package)
                .with_context(|| format!("{} is not on PATH or in KUBEBUILDER_ASSETS", self.program)),
        }
    }

    /// A command that runs it.
    pub fn command(self) -> Result<Command> {
        self.path().map(Command::new)
    }

    fn cached(self, package: &str) -> Result<PathBuf> {
        let cache = cache_directory()?;
        fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;

        let prefix = cache.join(package.replace('=', "-"));
        // The executable alone may be left over from an installation that was interrupted.
        let complete = prefix.join("complete");
        if !complete.exists() {
            install(package, &prefix)?;
            File::create(complete)?;
        }
        let path = prefix.join("bin").join(self.program);
        ensure!(path.is_file(), "the package {package} in {} lacks it", prefix.display());
        Ok(path)
    }
}

fn install(package: &str, prefix: &Path) -> Result<()> {
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| find(name, "PATH"))
        .context("install it, or install micromamba, mamba or conda, and it will be fetched from conda-forge")?;
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    eprintln!("Installing {} from conda-forge into {}", package, prefix.display());
    let output = Command::new(&installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg(package)
        .output()?;
    ensure!(
        output.status.success(),
        "{} could not install {}: {}{}",
        installer.display(),
        package,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    Ok(())
}

/// The program in the first of the directories that an environment variable lists.
fn find(program: &str, variable: &str) -> Option<PathBuf> {
    let directories = env::var_os(variable)?;
    let path = env::split_paths(&directories).map(|directory| directory.join(program)).find(|path| path.is_file())?;
    std::path::absolute(path).ok()
}

/// Where installed tools are kept between runs.
pub fn cache_directory() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let root = configured.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(root.context("neither XDG_CACHE_HOME nor HOME is set")?.join("nodetide"))
}
