//! What a kernel leaves in pinned memory, where the host can read it after a trap.

use core::fmt;

use crate::mailbox::Mailbox;

/// The memory at a descriptor's mailbox address. All zero is empty.
#[repr(C)]
pub struct HostPage {
    pub mailbox: Mailbox,
    pub panic: PanicRecord,
}

/// The first panic's place and message.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PanicRecord {
    pub block: [u32; 3],
    pub thread: [u32; 3],
    length: u32,
    text: [u8; 996],
}

impl PanicRecord {
    /// Empty if no thread has panicked. A long message is cut, perhaps inside a character.
    pub fn text(&self) -> &[u8] {
        self.text.get(..self.length as usize).unwrap_or(&self.text)
    }
}

impl fmt::Write for PanicRecord {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        // Nothing here may panic: it runs inside the panic handler.
        let mut length = self.length;
        for (place, byte) in self.text.iter_mut().skip(length as usize).zip(part.bytes()) {
            *place = byte;
            length = length.wrapping_add(1);
        }
        self.length = length;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use core::fmt::Write;

    use super::PanicRecord;

    #[test]
    fn parts_are_joined_and_a_long_message_is_cut() {
        let mut record = PanicRecord {
            block: [0; 3],
            thread: [0; 3],
            length: 0,
            text: [0; _],
        };
        write!(record, "lib.rs:{}", core::hint::black_box(7)).unwrap();
        assert_eq!(record.text(), b"lib.rs:7");
        write!(record, "{:2000}", 1).unwrap();
        assert_eq!(record.text().len(), record.text.len());
    }
}
