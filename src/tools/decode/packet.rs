//! Wireshark and tcpdump show a whole packet, in which a frame follows the headers of TCP and IP.

/// No link header; BSD loopback; Ethernet; the two of Linux's "any" device.
const LINK_HEADER_BYTES: [usize; 5] = [0, 4, 14, 16, 20];
const TCP: u8 = 6;

/// Where the payload begins, if `bytes` are exactly one TCP packet.
pub fn payload_start(bytes: &[u8]) -> Option<usize> {
    LINK_HEADER_BYTES.into_iter().find_map(|link| {
        let ip: &[u8; 40] = bytes.get(link..)?.first_chunk()?;
        let length_at = |at: usize| usize::from(u16::from_be_bytes([ip[at], ip[at + 1]]));
        let (header, total) = match ip[0] >> 4 {
            4 if ip[9] == TCP => (usize::from(ip[0] & 15) * 4, length_at(2)),
            6 if ip[6] == TCP => (40, 40 + length_at(4)),
            _ => return None,
        };
        let tcp = link + header;
        let start = tcp + usize::from(bytes.get(tcp + 12)? >> 4) * 4;
        (link + total == bytes.len() && start < bytes.len()).then_some(start)
    })
}
