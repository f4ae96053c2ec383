// SPDX-License-Identifier: MIT OR Apache-2.0

//! Asks the model for its counts, or gives it orders, from the guest or from the host.
//!
//! The model parses the request. Tests run this program often, and on an emulated CPU a parser
//! would take longer to start than all the rest.

use hca_model::control::{capture_request, help, wire};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

const PORT_NAME: &str = "hca-ctl";
const PORT_PATIENCE: Duration = Duration::from_secs(30);

/// Guests run no udev, so the port has no link by name.
fn find_port() -> io::Result<PathBuf> {
    let is_ours = |port: &fs::DirEntry| {
        fs::read_to_string(port.path().join("name")).is_ok_and(|name| name.trim() == PORT_NAME)
    };
    let port = fs::read_dir("/sys/class/virtio-ports")
        .into_iter()
        .flatten()
        .flatten()
        .find(is_ours);
    let port = port.ok_or_else(|| {
        io::Error::other("no virtio-serial port named hca-ctl; outside a guest, use --socket")
    })?;
    Ok(Path::new("/dev").join(port.file_name()))
}

/// One process at a time can have the port open.
fn open_port() -> io::Result<File> {
    let (path, started) = (find_port()?, Instant::now());
    loop {
        match File::options().read(true).write(true).open(&path) {
            Err(error)
                if error.kind() == io::ErrorKind::ResourceBusy
                    && started.elapsed() < PORT_PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

fn run(arguments: &[String]) -> io::Result<()> {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let tag = format!("{}.{}", std::process::id(), since_epoch.as_nanos());
    let (socket, request) = match arguments {
        [option, path, request @ ..] if option == "--socket" => (Some(path), request),
        request => (None, request),
    };
    let (file, line) = match capture_request(request) {
        Some((file, line)) => (Some(file), line),
        None => (None, request.join(" ")),
    };
    let answer = match socket {
        _ if request.is_empty() => Err("expected a request; try --help".into()),
        _ if request.iter().any(|word| word == "--help" || word == "-h") => Ok(help(request)),
        Some(path) => {
            let stream = UnixStream::connect(path)
                .map_err(|error| io::Error::other(format!("{path}: {error}")))?;
            wire::ask(stream, &tag, &line)?
        }
        None => wire::ask(open_port()?, &tag, &line)?,
    };
    let answer = answer.map_err(io::Error::other)?;
    if let Some(file) = file {
        return fs::write(&file, hex::decode(answer).map_err(io::Error::other)?)
            .map_err(|error| io::Error::other(format!("{}: {error}", file.display())));
    }
    match io::stdout().write_all(answer.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    run(&arguments).map_or_else(
        |error| {
            eprintln!("hca-ctl: {error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
