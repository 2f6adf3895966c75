//! Cuts a stream into lines as they come, whatever editor saved it.

use std::io::{self, ErrorKind, Read};

use encoding_rs::{Decoder, Encoding, UTF_8};
use tokio::sync::mpsc::{Receiver, channel};

const READ_BYTES: usize = 256 << 10;
/// Far above what a broker takes by default.
const LINE_MAX_BYTES: usize = 64 << 20;
/// Reading goes on while a request is under way, but only this many reads ahead.
const READS_AHEAD: usize = 16;

pub type Lines = Vec<Vec<u8>>;

/// Reads standard input on a thread of its own. With a `delimiter`, bytes are taken as they are.
pub fn read_lines(delimiter: Option<Vec<u8>>) -> io::Result<Receiver<io::Result<Lines>>> {
    let (sender, receiver) = channel(READS_AHEAD);
    std::thread::Builder::new().spawn(move || {
        let (mut splitter, mut buffer) = (Splitter::new(delimiter), vec![0; READ_BYTES]);
        loop {
            let size = match io::stdin().read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                size => size,
            };
            let is_last = !matches!(size, Ok(1..));
            let lines = size.and_then(|size| splitter.split(&buffer[..size]));
            let is_last = is_last || lines.is_err();
            if sender.blocking_send(lines).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok(receiver)
}

struct Splitter {
    delimiter: Vec<u8>,
    is_text: bool,
    /// The first bytes, while they could still be a byte-order mark.
    head: Option<Vec<u8>>,
    utf16: Option<Decoder>,
    unfinished: Vec<u8>,
}

impl Splitter {
    fn new(delimiter: Option<Vec<u8>>) -> Self {
        let is_text = delimiter.is_none();
        Self {
            delimiter: delimiter.unwrap_or(b"\n".into()),
            is_text,
            head: is_text.then(Vec::new),
            utf16: None,
            unfinished: Vec::new(),
        }
    }

    /// The lines that these bytes finish. No bytes mean the end.
    fn split(&mut self, bytes: &[u8]) -> io::Result<Lines> {
        let is_end = bytes.is_empty();
        let mut at = self
            .unfinished
            .len()
            .saturating_sub(self.delimiter.len() - 1);
        self.decode(bytes, is_end);
        let (mut lines, mut start) = (Vec::new(), 0);
        while let Some(length) = find(&self.unfinished[at..], &self.delimiter) {
            lines.push(self.line(start, at + length));
            at += length + self.delimiter.len();
            start = at;
        }
        if is_end && start < self.unfinished.len() {
            lines.push(self.line(start, self.unfinished.len()));
        }
        self.unfinished.drain(..start);
        match self.unfinished.len() > LINE_MAX_BYTES {
            true => Err(io::Error::other("it is longer than 64 MiB")),
            false => Ok(lines),
        }
    }

    fn line(&self, start: usize, end: usize) -> Vec<u8> {
        let line = &self.unfinished[start..end];
        line.strip_suffix(b"\r")
            .filter(|_| self.is_text)
            .unwrap_or(line)
            .to_vec()
    }

    fn decode(&mut self, bytes: &[u8], is_end: bool) {
        if let Some(mut head) = self.head.take() {
            head.extend_from_slice(bytes);
            if !is_end && matches!(head[..], [0xef] | [0xef, 0xbb] | [0xfe] | [0xff]) {
                self.head = Some(head);
                return;
            }
            let (encoding, mark_bytes) = Encoding::for_bom(&head).unwrap_or((UTF_8, 0));
            self.utf16 = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
            return self.decode(&head[mark_bytes..], is_end);
        }
        match &mut self.utf16 {
            None => self.unfinished.extend_from_slice(bytes),
            Some(decoder) => {
                let room = decoder.max_utf8_buffer_length(bytes.len());
                let mut text = String::with_capacity(room.unwrap_or_default());
                let _ = decoder.decode_to_string(bytes, &mut text, is_end);
                self.unfinished.extend_from_slice(text.as_bytes());
            }
        }
    }
}

/// `part` is not empty.
pub fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes
        .windows(part.len())
        .position(|it| it[0] == part[0] && it == part)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8], delimiter: Option<&[u8]>, read_bytes: usize) -> Lines {
        let mut splitter = Splitter::new(delimiter.map(Into::into));
        let reads = bytes.chunks(read_bytes).chain([&[][..]]);
        reads.flat_map(|it| splitter.split(it).unwrap()).collect()
    }

    #[test]
    fn every_way_of_saving_and_reading_gives_the_same_lines() {
        let (text, marked) = ("é \n\n😀\n", "\u{feff}é \r\n\r\n😀");
        let files = [
            text.into(),
            marked.into(),
            Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes)),
            Vec::from_iter(marked.encode_utf16().flat_map(u16::to_be_bytes)),
        ];
        for (file, read_bytes) in files
            .iter()
            .flat_map(|it| [1, 2, 99].map(|size| (it, size)))
        {
            assert_eq!(
                lines(file, None, read_bytes),
                ["é ", "", "😀"].map(str::as_bytes)
            );
        }
    }

    #[test]
    fn a_delimiter_leaves_all_other_bytes_alone() {
        for read_bytes in [1, 3, 99] {
            let found = lines(b"\xff\xfea\r--\n---", Some(b"--"), read_bytes);
            assert_eq!(found, [&b"\xff\xfea\r"[..], b"\n", b"-"]);
        }
    }
}
