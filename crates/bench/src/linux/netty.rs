//! Builds and starts the Java in `netty/`, against Debian's Netty.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

use super::system::{LOAD_CORE, SERVER_CORE, core_number};
use super::{Outcome, Scale};

const LIBRARIES: [&str; 6] = [
    "netty-buffer",
    "netty-codec",
    "netty-common",
    "netty-resolver",
    "netty-transport",
    "jctools-core",
];

/// The collector with the best throughput, and every shortcut that Netty has.
const OPTIONS: [&str; 10] = [
    "-XX:+UseParallelGC",
    "-XX:+UseTransparentHugePages",
    "-Xms2g",
    "-Xmx8g",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Dio.netty.leakDetection.level=disabled",
    "-Dio.netty.buffer.checkAccessible=false",
    "-Dio.netty.buffer.checkBounds=false",
];

/// Compiles it, once. Returns the package to install, if that is what is missing.
pub(super) fn prepare() -> Outcome<Option<&'static str>> {
    static MISSING: OnceLock<Option<&str>> = OnceLock::new();
    if let Some(missing) = MISSING.get() {
        return Ok(*missing);
    }
    let missing = if jars().all(|jar| jar.exists()) { compile()? } else { Some("libnetty-java") };
    Ok(*MISSING.get_or_init(|| missing))
}

/// Turns this process into Netty's contestant.
pub(super) fn exec(row: &str, scale: Scale) -> Outcome<()> {
    let numbers = [scale.divisor() as usize, core_number(SERVER_CORE), core_number(LOAD_CORE)];
    let mut java = Command::new("java");
    java.args(OPTIONS).arg("-cp").arg(env::join_paths(jars().chain([classes()?]))?);
    Err(java.args(["Bench", row]).args(numbers.map(|it| it.to_string())).exec().into())
}

fn compile() -> Outcome<Option<&'static str>> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("netty");
    let mut javac = Command::new("javac");
    javac.arg("-cp").arg(env::join_paths(jars())?).arg("-d").arg(classes()?);
    javac
        .args(["Bench", "Servers", "Tasks", "Timers"].map(|it| sources.join(format!("{it}.java"))));
    match javac.status() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Some("default-jdk-headless")),
        Ok(status) if status.success() => Ok(None),
        failed => {
            Err(format!("cannot compile Netty's side, which needs Java 17: {failed:?}").into())
        }
    }
}

fn jars() -> impl Iterator<Item = PathBuf> {
    LIBRARIES.into_iter().map(|name| format!("/usr/share/java/{name}.jar").into())
}

fn classes() -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("netty-classes"))
}
