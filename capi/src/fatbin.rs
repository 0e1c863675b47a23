//! Unpacks the device code that nvcc puts in a program.
//!
//! A *fatbin* holds one module, as an *image* for each architecture: a cubin, or PTX.

use std::borrow::Cow;
use std::io::Read;
use std::iter;

use crate::symbols::Calls;

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub const HEADER_BYTES: usize = 16;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// The little-endian number of `N` bytes at `offset`.
fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes.get(offset..offset + N)?);
    Some(u64::from_le_bytes(word))
}

/// The length of the fatbin that begins with `header`.
pub fn length(header: &[u8]) -> Option<usize> {
    header.starts_with(&MAGIC).then_some(())?;
    Some(number::<2>(header, 6)?.checked_add(number::<8>(header, 8)?)? as usize)
}

/// The fatbins of a program's section, between which there may be zeros.
pub fn all_in(mut section: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        section = &section[section.iter().position(|&byte| byte != 0)?..];
        let fatbin;
        (fatbin, section) = section.split_at_checked(length(section)?.max(HEADER_BYTES))?;
        Some(fatbin)
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    Cubin,
}

pub struct Image<'a> {
    pub kind: Kind,
    /// 90 for `sm_90`, or 0 if the image is in no fatbin.
    pub architecture: u32,
    pub header: &'a [u8],
    /// The code, which may be packed.
    pub payload: &'a [u8],
}

/// The images of a fatbin. A bare cubin or PTX text is its own one image.
pub fn images(module: &[u8]) -> Vec<Image<'_>> {
    if !module.starts_with(&MAGIC) {
        let is_cubin = module.starts_with(&object::elf::ELFMAG);
        return vec![Image {
            kind: if is_cubin { Kind::Cubin } else { Kind::Ptx },
            architecture: 0,
            header: &[],
            payload: module,
        }];
    }
    let mut rest = module.get(HEADER_BYTES..).unwrap_or_default();
    let entries = iter::from_fn(|| {
        let header_bytes = number::<4>(rest, 4).filter(|&bytes| bytes != 0)?;
        let (header, after) = rest.split_at_checked(header_bytes as usize)?;
        let payload;
        (payload, rest) = after.split_at_checked(number::<8>(header, 8)? as usize)?;
        Some((header, payload))
    });
    let image = |(header, payload)| {
        let kind = match number::<2>(header, 0)? {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            _ => return None,
        };
        Some(Image {
            kind,
            architecture: number::<4>(header, 28)? as u32,
            header,
            payload,
        })
    };
    entries.filter_map(image).collect()
}

impl<'a> Image<'a> {
    /// Of the images that run on a GPU, the driver takes the one with the highest.
    pub fn rank(&self) -> (bool, u32) {
        (self.kind == Kind::Cubin, self.architecture)
    }

    pub fn runs_on(&self, architecture: u32) -> bool {
        let is_of_generation = self.architecture / 10 == architecture / 10;
        self.architecture == 0
            || self.architecture <= architecture && (self.kind == Kind::Ptx || is_of_generation)
    }

    /// `None` if it is damaged, or packed in a way that is not known here.
    pub fn code(&self) -> Option<Cow<'a, [u8]>> {
        let packing = number::<8>(self.header, 40).unwrap_or(0) & (LZ4 | ZSTD);
        let unpacked_bytes = number::<8>(self.header, 56).unwrap_or(0);
        if packing == 0 {
            return (unpacked_bytes == 0).then_some(self.payload.into());
        }
        let packed = self.payload.get(..number::<4>(self.header, 16)? as usize)?;
        let mut code = Vec::new();
        code.try_reserve_exact(unpacked_bytes as usize).ok()?;
        if packing == LZ4 {
            code.resize(unpacked_bytes as usize, 0);
            lz4_flex::decompress_into(packed, &mut code).ok()?;
        } else {
            let decoder = ruzstd::decoding::StreamingDecoder::new(packed).ok()?;
            decoder.take(unpacked_bytes).read_to_end(&mut code).ok()?;
        }
        Some(code.into())
    }

    /// The `-maxrregcount` that PTX was to be assembled with.
    pub fn max_registers(&self) -> Option<usize> {
        let options = String::from_utf8_lossy(self.header);
        let (_, rest) = options.split_once("-maxrregcount")?;
        let digits = rest.get(1..)?.split(|it: char| !it.is_ascii_digit());
        digits.into_iter().next()?.parse().ok()
    }

    /// `None` if the image cannot be read.
    pub fn calls(&self) -> Option<Calls> {
        match self.kind {
            Kind::Cubin => Calls::of_cubin(&self.code()?),
            Kind::Ptx => Some(Calls::of_ptx(&String::from_utf8_lossy(&self.code()?))),
        }
    }
}
