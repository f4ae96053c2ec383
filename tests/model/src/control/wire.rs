// SPDX-License-Identifier: MIT OR Apache-2.0

//! The control protocol. A request is the line `TAG WORDS...`, and its answer is the line
//! `TAG ok|error LENGTH` followed by that many bytes.
//!
//! A guest's serial port is one stream for all of its clients, so a client can meet the answer to
//! one that was killed. The tag lets it skip that.

use std::io::{self, BufRead, BufReader, Read, Write};

/// Answers requests until the stream ends.
pub fn serve(
    stream: impl Read + Write,
    mut answer: impl FnMut(&str) -> Result<String, String>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut line = Vec::new();
    while stream.read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        let (tag, request) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let (verdict, body) =
            answer(request).map_or_else(|message| ("error", message), |body| ("ok", body));
        stream
            .get_mut()
            .write_all(format!("\n{tag} {verdict} {}\n{body}", body.len()).as_bytes())?;
        line.clear();
    }
    Ok(())
}

pub fn ask(
    mut stream: impl Read + Write,
    tag: &str,
    request: &str,
) -> io::Result<Result<String, String>> {
    stream.write_all(format!("{tag} {}\n", request.replace('\n', " ")).as_bytes())?;
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    while stream.read_line(&mut line)? > 0 {
        if let [answered, verdict, length] = line.split_whitespace().collect::<Vec<_>>()[..] {
            if answered == tag {
                let mut body = vec![0; length.parse().map_err(io::Error::other)?];
                stream.read_exact(&mut body)?;
                let body = String::from_utf8_lossy(&body).into_owned();
                return Ok(if verdict == "ok" { Ok(body) } else { Err(body) });
            }
        }
        line.clear();
    }
    Err(io::Error::new(
        io::ErrorKind::UnexpectedEof,
        "the model closed the connection",
    ))
}
