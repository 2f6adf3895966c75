//! `klamm decode`, on frames that Apache Kafka and another project's codec have made.

use std::io::Write;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Client, Sender, batch, klamm, produce_request};

/// DescribeTopicPartitions v0, for the topic `foo`.
const REQUEST: &str = "00000020004b00000000000700096b61666b612d636c69000204666f6f0000000064ff00";

struct Decoded {
    status: i32,
    out: String,
    error: String,
}

fn decode(flags: &[&str], input: impl AsRef<[u8]>) -> Decoded {
    let mut command = klamm();
    command.arg("decode").args(flags).stdin(Stdio::piped());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may refuse its arguments without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    Decoded {
        status: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        error: String::from_utf8(output.stderr).unwrap(),
    }
}

fn whole(flags: &[&str], input: impl AsRef<[u8]>) -> String {
    let Decoded { status, out, error } = decode(flags, input);
    assert_eq!((status, &*error), (0, ""), "{out}");
    out
}

fn fields(input: &str) -> Vec<Value> {
    let json = whole(&["--json"], input);
    json.lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect()
}

#[test]
fn the_docs_show_what_is_printed() {
    let page = include_str!("../../docs/decoding.md");
    assert!(page.contains(&format!(
        "{REQUEST} | klamm decode\n{}```",
        whole(&[], REQUEST)
    )));
    let (command, shown) = page
        .split_once("$ klamm decode ")
        .unwrap()
        .1
        .split_once('\n')
        .unwrap();
    let broken = decode(&Vec::from_iter(command.split(' ')), "");
    assert!(shown.starts_with(&(broken.out + &broken.error)));
}

#[test]
fn every_form_of_a_frame_reads_the_same() {
    let expected = whole(&[], REQUEST);
    let forms = include_str!("../data/hex-forms.txt").split("\n== ").skip(1);
    for (name, form) in forms.map(|it| it.split_once('\n').unwrap()) {
        let utf16 = format!("\u{feff}{form}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for input in [
            form.into(),
            form.trim().replace('\n', " \r\n").into_bytes(),
            utf16,
        ] {
            let Decoded { out, error, .. } = decode(&[], input);
            assert_eq!(out, expected, "{name}: {error}");
        }
    }
    let bare = whole(&[], &REQUEST[8..]);
    assert!(bare.starts_with("DescribeTopicPartitions v0 request, 32 bytes, without its size"));
}

#[test]
fn each_byte_of_a_captured_transaction_is_in_exactly_one_field() {
    let capture: Vec<Value> =
        serde_json::from_str(include_str!("../data/transaction-capture.json")).unwrap();
    // The captured broker sent this one in a version that Kafka 4 has dropped.
    for exchange in capture.iter().filter(|it| it["api"] != "WriteTxnMarkers") {
        let hex = ["request", "response"]
            .map(|it| exchange[it].as_str().unwrap_or(""))
            .concat();
        let mut joined = String::new();
        for line in fields(&hex) {
            match line["hex"].as_str() {
                Some(bytes) => {
                    assert_eq!(line["offset"], joined.len() / 2);
                    joined += bytes;
                }
                None => assert_eq!(line["api"], exchange["api"]),
            }
        }
        assert_eq!(joined, hex);
    }
}

#[test]
fn records_are_shown_also_when_compressed_and_their_checksum_is_checked() {
    let broker = klamm::Broker::start_with(&[("compression.type", "zstd")]).unwrap();
    let mut client = Client::connect(broker.address());
    client.create_topic("orders", 1);
    let records = batch(Sender::Plain, 0, 1, &[b"first", b"\x1b[31m"]);
    let (_, mut request) = client.encode(9, &produce_request("orders", 0, -1, records));
    client.write(&request);
    client.read_frame().unwrap();
    let topic = kafka_protocol::messages::fetch_request::FetchTopic::default();
    let fetch = crate::support::fetch_request(topic.with_topic(crate::support::name("orders")), 0);
    let (_, fetch) = client.encode(12, &fetch);
    client.write(&fetch);
    let fetched = [&fetch[..], &client.read_frame().unwrap()].concat();

    for (frames, compression) in [
        (&request, "compression none"),
        (&fetched, "compression zstd"),
    ] {
        let shown = whole(&[], hex::encode(frames));
        for expected in [compression, "(right)", "\"first\"", r#""\u{1b}[31m""#] {
            assert!(shown.contains(expected), "{expected} is not in\n{shown}");
        }
    }
    let at = request.windows(5).position(|it| it == b"first").unwrap();
    request[at] = b'F';
    let Decoded { status, out, error } = decode(&[], hex::encode(request));
    assert!(status == 1 && out.contains("\"First\""));
    assert!(
        error.contains("records[0].crc: this CRC-32C is wrong"),
        "{error}"
    );
}

#[test]
fn a_response_is_known_by_its_request_by_a_flag_or_by_a_guess() {
    let response = "00000013 00000007 0000 02 0012 0000 0004 00 00000000 00";
    let request = "0000000e 0012 0003 00000007 ffff 00 01 01 00";
    assert!(whole(&[], format!("{request}\n{response}")).contains("ApiVersions v3 response"));
    assert!(whole(&["--response", "apiversions:4"], response).contains("ApiVersions v4 response"));
    assert!(whole(&["--response", "18:4"], &response[9..]).contains("without its size"));
    let unsupported = decode(
        &[],
        "0000000a 0012 04d2 00000007 ffff  0000000a 00000007 0023 00000000",
    );
    for expected in [
        "ApiVersions v1234 request",
        "ApiVersions v0 response",
        "(UNSUPPORTED_VERSION)",
    ] {
        assert!(unsupported.out.contains(expected), "{}", unsupported.out);
    }
    let guessed = whole(&[], response);
    assert!(
        guessed.starts_with("ApiVersions") && guessed.contains("guess"),
        "{guessed}"
    );
}

#[test]
fn a_broken_frame_is_told_with_its_place_and_cause() {
    let log = |response: &str| {
        format!(
            "[tester::#WA6] Hexdump of sent \"ApiVersions\" request:\n\
             [tester::#WA6] 0000 | 00 00 00 0e 00 12 00 04 00 00 00 07 ff ff 00 01 | ................\n\
             [tester::#WA6] 0010 | 01 00                                           | ..\n\
             [your_program] 1024 bytes read\n\
             [tester::#WA6] Hexdump of received \"ApiVersions\" response:\n\
             [tester::#WA6] 0000 | {response} | ....\n"
        )
    };
    let inputs = [
        REQUEST[..56].to_owned(),
        REQUEST.replace("00000020", "00000024"),
        REQUEST.replace("00000020", "20000000"),
        REQUEST.replace("00000020", "00000021") + "00",
        REQUEST.replace("04666f6f", "44666f6f"),
        REQUEST.replace("0204666f6f", "0004666f6f"),
        REQUEST.replace("004b0000", "004b0063"),
        REQUEST.replace("004b0000", "7b7b0000"),
        "00".into(),
        log("00 00 00 0c 00 00 00 08 00 00 01 00 00 00 00 00"),
        log("00 00 00 00 00 00 00 07 00 00 01 00 00 00 00 00"),
        log("00 00 00 0b 00 00 00 07 00 00 01 00 00 00 00"),
    ];
    let errors = inputs.map(|input| {
        let Decoded { status, out, error } = decode(&[], input);
        assert!(status == 1 && out.contains("✗ BROKEN"), "{out}");
        error
    });
    insta::assert_snapshot!(errors.concat(), @r#"
    klamm: the frame breaks at offset 0 (0x0), in size: it says 32, but is followed by 24 bytes; and at offset 25 (0x19), in body.topics[0].name: this COMPACT_STRING gives its length as 3, but only 2 bytes are left
    klamm: the frame breaks at offset 0 (0x0), in size: it says 36, but is followed by 32 bytes; a size does not count its own 4 bytes
    klamm: the frame breaks at offset 0 (0x0), in size: it says 536870912, but is followed by 32 bytes; a size is written with its high byte first
    klamm: the frame breaks at offset 36 (0x24): 1 byte is left over after the last field
    klamm: the frame breaks at offset 25 (0x19), in body.topics[0].name: this COMPACT_STRING gives its length as 67, but only 10 bytes are left
    klamm: the frame breaks at offset 24 (0x18), in body.topics: it is null, which it may not be; a compact length is written plus one, so empty is 01
    klamm: the frame breaks at offset 6 (0x6), in header: Klamm knows version 0 of DescribeTopicPartitions, not 99
    klamm: the frame breaks at offset 4 (0x4), in header: Klamm knows no API with the key 31611
    klamm: the frame breaks at offset 0 (0x0), in size: 1 byte is too few for this INT32
    klamm: frame 2 breaks at offset 4 (0x4), in header: the correlation id is 8, and the request's was 7
    klamm: frame 2 breaks at offset 0 (0x0), in size: it says 0, but is followed by 12 bytes
    klamm: frame 2 breaks at offset 15 (0xf), in body.tagged_fields: nothing is left for this TAG_BUFFER
    "#);
}

#[test]
fn bad_hex_is_named() {
    let missing_line =
        "00000000: 0000 0020 004b 0000 0000 0007 0009 6b61  ... .K........ka\n00000020: 0064 ff00";
    let slip = "0000 | 00 00 0O 20 | ... ";
    let inputs = [
        "",
        " \n",
        "0000 00zz",
        "00 00\n0 12",
        "00000",
        "[0, 300]",
        "\0\0\0 ",
        "\u{1b}]0;x",
        missing_line,
        slip,
    ];
    let errors = inputs.map(|input| {
        let Decoded { status, out, error } = decode(&[], input);
        assert_eq!((status, &*out), (1, ""));
        error
    });
    insta::assert_snapshot!(errors.concat(), @r#"
    klamm: there is no hex in the input
    klamm: there is no hex in the input
    klamm: line 1: "00zz" is not hex
    klamm: line 2: "0" has an odd number of hex digits, and a byte takes two
    klamm: line 1: "00000" has an odd number of hex digits, and a byte takes two
    klamm: line 1: 300 is more than a byte holds
    klamm: the input is raw bytes, not hex; pipe it through xxd first
    klamm: line 1: "\u{1b}" is not hex
    klamm: line 2: its offset does not follow from the 16 bytes before it; is a line missing?
    klamm: line 1: "0O" is not hex
    "#);
    assert!(
        decode(&[], vec![b'0'; (16 << 20) + 2])
            .error
            .contains("over 16 MiB")
    );
    let unknown = decode(&["--response", "Fetch:99"], REQUEST);
    assert!(unknown.status == 2 && unknown.error.contains("not 99"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (_, writer) = std::io::pipe().unwrap();
    let output = klamm()
        .args(["decode", REQUEST])
        .stdout(writer)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}
