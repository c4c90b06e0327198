//! Compressing objects one by one, against a dictionary made of others of their kind.

use std::cell::RefCell;
use std::sync::Arc;

use zstd::zstd_safe::{CCtx, CDict, DCtx, DDict, zstd_sys};

/// How much text a dictionary is made of.
pub const DICTIONARY_BYTES: usize = 32 << 10;
/// Larger objects are rare, and would make every thread's compressor grow.
const LARGEST: usize = 128 << 10;
const TABLES_BYTES: usize = 1 << 10;
const LEVEL: i32 = 1;

thread_local! {
    static PACKER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub struct Dictionary {
    packing: CDict<'static>,
    /// It lives as long as anything that was packed with it.
    unpacking: Arc<DDict<'static>>,
}

pub struct Packed {
    bytes: Box<[u8]>,
    dictionary: Arc<DDict<'static>>,
}

impl Dictionary {
    /// `content` serves as it is, since training on it takes long and gains little. `samples` are
    /// other objects. They give the code tables, which would otherwise be built for each object.
    pub fn new(content: &str, samples: &[&str]) -> Self {
        let finished = with_tables(content, samples);
        let bytes = finished.as_deref().unwrap_or(content.as_bytes());
        Self { packing: CDict::create(bytes, LEVEL), unpacking: DDict::create(bytes).into() }
    }

    /// None unless that saves at least a third.
    pub fn pack(&self, text: &str) -> Option<Packed> {
        if text.len() > LARGEST {
            return None;
        }
        let mut room = Vec::with_capacity(text.len() * 2 / 3);
        let pack = |packer: &mut CCtx<'_>| {
            packer.compress_using_cdict(&mut room, text.as_bytes(), &self.packing)
        };
        PACKER.with_borrow_mut(pack).ok()?;
        // A copy, as an allocation that shrinks leaves a hole beside every object.
        Some(Packed { bytes: room[..].into(), dictionary: self.unpacking.clone() })
    }
}

/// None if the samples are too few to tell anything.
#[expect(unsafe_code, reason = "the zstd crate has this function only as it is in C")]
fn with_tables(content: &str, samples: &[&str]) -> Option<Vec<u8>> {
    let (joined, sizes) = (samples.concat(), Vec::from_iter(samples.iter().map(|it| it.len())));
    let mut finished = vec![0_u8; content.len() + TABLES_BYTES];
    let parameters =
        zstd_sys::ZDICT_params_t { compressionLevel: LEVEL, notificationLevel: 0, dictID: 0 };
    // SAFETY: each pointer comes with the length of its buffer, and `sizes` add up to `joined`.
    let length = unsafe {
        zstd_sys::ZDICT_finalizeDictionary(
            finished.as_mut_ptr().cast(),
            finished.len(),
            content.as_ptr().cast(),
            content.len(),
            joined.as_ptr().cast(),
            sizes.as_ptr(),
            sizes.len().try_into().ok()?,
            parameters,
        )
    };
    // An error is a number far above any length.
    finished.get(..length).map(<[u8]>::to_vec)
}

impl Packed {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// `length` is that of the text that was packed.
    pub fn unpack(&self, length: usize) -> String {
        let mut text = Vec::with_capacity(length);
        let unpack = |unpacker: &mut DCtx<'_>| {
            unpacker.decompress_using_ddict(&mut text, &self.bytes, &self.dictionary)
        };
        UNPACKER.with_borrow_mut(unpack).expect("it was packed with this dictionary");
        String::from_utf8(text).expect("text was packed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_whole_whatever_failed_before_and_after_its_dictionary_is_replaced() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut text = |noise| {
            let parts = (0..random.usize(..200)).map(|_| match random.u8(..10) < noise {
                true => random.char(..).to_string().repeat(random.usize(1..3)),
                false => random.choice(["\"é\":", "1,", "{}"]).unwrap().to_owned(),
            });
            parts.collect::<String>()
        };
        let mut kept = Vec::new();
        for noise in (0..=10).cycle().take(500) {
            let (dictionary, text) =
                (Dictionary::new(&text(0), &[&text(0), &text(1)]), text(noise));
            kept.extend(dictionary.pack(&text).map(|packed| (packed, text)));
        }
        assert!((50..450).contains(&kept.len()), "{} were packed", kept.len());
        for (packed, text) in kept {
            assert!(packed.bytes.len() <= text.len() * 2 / 3);
            assert_eq!(packed.unpack(text.len()), text);
        }
    }
}
