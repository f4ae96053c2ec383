// SPDX-License-Identifier: MIT OR Apache-2.0

//! `hca-model` and `hca-ctl` as processes, with a vfio-user client in QEMU's place.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;
use vmm_sys_util::tempdir::TempDir;

struct Model {
    process: Child,
    directory: TempDir,
}

impl Model {
    fn start() -> Self {
        let directory = TempDir::new_with_prefix(std::env::temp_dir().join("hca-model")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_hca-model"));
        command
            .arg("--dir")
            .arg(directory.as_path())
            .args(["--card", "connectx"]);
        let mut model = Self {
            process: command.stderr(Stdio::piped()).spawn().unwrap(),
            directory,
        };
        while !model.socket("control").exists() {
            assert!(model.process.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
        model
    }

    fn socket(&self, name: &str) -> PathBuf {
        self.directory.as_path().join(format!("{name}.sock"))
    }

    fn ask(&self, request: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hca-ctl"));
        command
            .arg("--socket")
            .arg(self.socket("control"))
            .args(request)
            .output()
            .unwrap()
    }

    fn terminate(&mut self) -> Option<i32> {
        Command::new("sh")
            .args(["-c", &format!("kill {}", self.process.id())])
            .status()
            .unwrap();
        self.process.wait().unwrap().code()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_clean_run_answers_requests_and_exits_with_0() {
    let mut model = Model::start();
    let stats: serde_json::Value = serde_json::from_slice(&model.ask(&["stats"]).stdout).unwrap();
    assert_eq!(stats["violations"], 0);
    let refusal = model.ask(&["inject", "gremlins"]);
    assert_eq!((refusal.status.code(), refusal.stdout.len()), (Some(2), 0));
    assert_eq!(model.terminate(), Some(0));
    assert!(!model.socket("card0").exists());
}

#[test]
fn a_capture_goes_to_the_callers_file() {
    let model = Model::start();
    let file = model.directory.as_path().join("a b.pcap");
    let capture = |port| model.ask(&["capture", file.to_str().unwrap(), "--port", port]);
    assert_eq!(
        (capture("3").status.code(), file.exists()),
        (Some(2), false)
    );
    assert_eq!(capture("2").status.code(), Some(0));
    assert!(pcap_file::pcap::PcapReader::new(std::fs::File::open(&file).unwrap()).is_ok());
    let refusal = model.ask(&["capture", "/nowhere/file"]).stderr;
    assert!(refusal.starts_with(b"hca-ctl: /nowhere/file: "));
}

#[test]
fn a_violation_is_one_line_and_exit_status_1() {
    let mut model = Model::start();
    let mut client = vfio_user::Client::new(&model.socket("card1")).unwrap();
    let mut word = [0; 4];
    client.region_read(7, 0, &mut word).unwrap();
    assert_eq!(word, [0xb3, 0x15, 0x32, 0x67]);
    client.region_read(0, 0x80698, &mut word).unwrap();
    assert_eq!(model.terminate(), Some(1));
    let lines: Vec<_> = BufReader::new(model.process.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .collect();
    assert!(
        matches!(&lines[..], [line] if line.starts_with("violation: card 1: ResetAccess")),
        "{lines:?}"
    );
}

#[test]
fn a_client_skips_the_answer_meant_for_one_that_was_killed() {
    use hca_model::control::wire;
    use std::io::Write;
    let (mut client, server) = std::os::unix::net::UnixStream::pair().unwrap();
    std::thread::spawn(|| wire::serve(server, |request| Ok(format!("{request}\n"))));
    client.write_all(b"dead first\n").unwrap();
    assert_eq!(
        wire::ask(client, "alive", "second").unwrap(),
        Ok("second\n".into())
    );
}

#[test]
fn help_needs_no_model_and_a_bad_command_line_gives_2() {
    let (ctl, model) = (
        env!("CARGO_BIN_EXE_hca-ctl"),
        env!("CARGO_BIN_EXE_hca-model"),
    );
    for (program, arguments, status, text) in [
        (ctl, "--help", 0, "link-table"),
        (ctl, "--socket nowhere inject command-late -h", 0, "--ms"),
        (ctl, "", 2, "expected a request"),
        (model, "--help", 0, "extdb-sram"),
        (model, "", 2, "--dir"),
        (model, "--dir . --cards 0x11", 2, "from 1 to 16"),
        (model, "--dir . --card connectx9", 2, "unknown card"),
    ] {
        let output = Command::new(program)
            .args(arguments.split_whitespace())
            .output()
            .unwrap();
        let said = if status == 0 {
            &output.stdout
        } else {
            &output.stderr
        };
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        assert!(String::from_utf8_lossy(said).contains(text), "{output:?}");
    }
}
