//! The subject of a certificate as Java writes it (RFC 2253), so that Kafka's ACLs name the same users.

use yasna::tags::{TAG_BMPSTRING, TAG_IA5STRING, TAG_PRINTABLESTRING};
use yasna::tags::{TAG_TELETEXSTRING, TAG_UTF8STRING};
use yasna::{ASN1Result, BERReader, parse_ber};

/// Among the fields of a version 3 certificate.
const SUBJECT_INDEX: usize = 5;

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub fn subject(certificate: &[u8]) -> Option<String> {
    let fields = |der: &[u8]| parse_ber(der, |it| it.collect_sequence_of(|it| it.read_der())).ok();
    let signed = fields(fields(certificate)?.first()?)?;
    let names = parse_ber(signed.get(SUBJECT_INDEX)?, |name| {
        name.collect_sequence_of(|part| Ok(part.collect_set_of(attribute)?.join("+")))
    });
    let names: Vec<String> = names.ok()?.into_iter().rev().collect();
    Some(names.join(","))
}

fn attribute(reader: BERReader<'_, '_>) -> ASN1Result<String> {
    reader.read_sequence(|fields| {
        let id = fields.next().read_oid()?.to_string();
        let value = fields.next().read_der()?;
        let keyword = KEYWORDS.iter().find(|(it, _)| *it == id).map(|it| it.1);
        Ok(match (keyword, text(&value)) {
            (Some(keyword), Some(text)) => format!("{keyword}={}", escape(&text)),
            _ => format!(
                "{}=#{:x}",
                keyword.unwrap_or(&id),
                bytes::Bytes::from(value)
            ),
        })
    })
}

fn text(der: &[u8]) -> Option<String> {
    let value = parse_ber(der, |it| it.read_tagged_der()).ok()?;
    match value.tag() {
        TAG_UTF8STRING | TAG_PRINTABLESTRING | TAG_IA5STRING | TAG_TELETEXSTRING => {
            String::from_utf8(value.value().into()).ok()
        }
        TAG_BMPSTRING => parse_ber(der, |it| it.read_bmp_string()).ok(),
        _ => None,
    }
}

/// Or a name could pass for several, as `CN=a\,O=b` would.
fn escape(text: &str) -> String {
    let is_blank = |it| matches!(it, ' ' | '\r');
    let inner =
        text.len() - text.trim_start_matches(is_blank).len()..text.trim_end_matches(is_blank).len();
    let escape = |(index, char): (usize, char)| match char {
        '\0' => "\\00".into(),
        _ if ",=+<>#;\"\\".contains(char) || !inner.contains(&index) => format!("\\{char}"),
        _ => char.into(),
    };
    text.char_indices().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

    #[test]
    fn a_subject_is_written_last_part_first_with_escapes() {
        let mut name = DistinguishedName::new();
        name.push(DnType::CountryName, "AT");
        name.push(DnType::from_oid(&[1, 2, 840, 113_549, 1, 9, 1]), "a@b");
        name.push(DnType::OrganizationName, " Müller, Söhne+1 ");
        name.push(DnType::CommonName, "a b=c");
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = name;
        let certificate = parameters.self_signed(&KeyPair::generate().unwrap());
        assert_eq!(
            super::subject(certificate.unwrap().der()).unwrap(),
            r"CN=a b\=c,O=\ Müller\, Söhne\+1\ ,1.2.840.113549.1.9.1=#0c03614062,C=AT"
        );
        assert_eq!(super::subject(b"\x30\x00"), None);
    }
}
