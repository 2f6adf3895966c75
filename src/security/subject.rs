//! The subject of a certificate as Java writes it (RFC 2253), so that Kafka's ACLs name the same users.

use x509_parser::asn1_rs::{Any, Tag, ToDer};
use x509_parser::prelude::{AttributeTypeAndValue, X509Certificate, X509Name};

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

pub fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    Some(x509_parser::parse_x509_certificate(der).ok()?.1)
}

pub fn write(name: &X509Name) -> String {
    let parts = name
        .iter()
        .map(|part| Vec::from_iter(part.iter().map(attribute)).join("+"));
    let mut parts: Vec<_> = parts.collect();
    parts.reverse();
    parts.join(",")
}

fn attribute(attribute: &AttributeTypeAndValue) -> String {
    let (id, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let keyword = KEYWORDS.iter().find(|(it, _)| *it == id).map(|it| it.1);
    match (keyword, text(value)) {
        (Some(keyword), Some(text)) => format!("{keyword}={}", escape(&text)),
        _ => {
            let der = bytes::Bytes::from(value.to_der_vec().expect("memory takes every write"));
            format!("{}=#{der:x}", keyword.unwrap_or(&id))
        }
    }
}

fn text(value: &Any) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::TeletexString => {
            String::from_utf8(value.data.into()).ok()
        }
        Tag::BmpString => Some(value.as_bmpstring().ok()?.string()),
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
        let certificate = parameters
            .self_signed(&KeyPair::generate().unwrap())
            .unwrap();
        assert_eq!(
            super::write(super::parse(certificate.der()).unwrap().subject()),
            r"CN=a b\=c,O=\ Müller\, Söhne\+1\ ,1.2.840.113549.1.9.1=#0c03614062,C=AT"
        );
        assert!(super::parse(b"\x30\x00").is_none());
    }
}
