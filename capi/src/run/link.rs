//! Links a module with the drop-in. The driver's linker does it, so no toolkit is needed.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_uint};
use std::{fs, ptr, slice};

use parking_lot::Mutex;

use super::cache;
use super::module::{Module, best_of};
use crate::driver::{self, Handle};
use crate::fatbin::{Image, Kind};
use crate::loader;
use crate::status::Failure;

const COMPUTE_CAPABILITY: [c_uint; 2] = [75, 76];
const OPTION_MAX_REGISTERS: c_uint = 0;
const OPTION_ERROR_LOG: c_uint = 5;
const OPTION_ERROR_LOG_BYTES: c_uint = 6;
const INPUT_CUBIN: c_uint = 0;
const INPUT_PTX: c_uint = 1;

pub struct Linked {
    /// Kept for good, since the driver may read it whenever it loads a kernel.
    pub cubin: &'static [u8],
    pub was_cached: bool,
}

/// Those of the GPUs that the program can see: 90 for `sm_90`.
pub fn architectures() -> Result<Vec<u32>, Failure> {
    let (mut count, mut all) = (0, Vec::new());
    // SAFETY: the calls only store numbers.
    unsafe {
        driver::cuDeviceGetCount(&mut count)?;
        for device in 0..count {
            let mut digits = [0; 2];
            for (digit, attribute) in digits.iter_mut().zip(COMPUTE_CAPABILITY) {
                driver::cuDeviceGetAttribute(digit, attribute, device)?;
            }
            all.push((10 * digits[0] + digits[1]) as u32);
        }
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}

pub fn with_drop_in(module: &Module, architecture: u32) -> Result<Linked, String> {
    static KEPT: Mutex<BTreeMap<u128, &'static [u8]>> = Mutex::new(BTreeMap::new());
    let mut inputs = module.linkable(architecture).ok_or_else(|| {
        format!(
            "it allocates, and has no PTX for sm_{architecture}: \
             build it with -arch=sm_{architecture}, or link it with warpheap-malloc"
        )
    })?;
    let drop_in = drop_in()?;
    let fitting = best_of(&drop_in, architecture, |_| true);
    inputs.push(fitting.ok_or(format!("this package has no code for sm_{architecture}"))?);

    let key = cache::key(&inputs, architecture);
    if let Some(&cubin) = KEPT.lock().get(&key) {
        let was_cached = true;
        return Ok(Linked { cubin, was_cached });
    }
    let (cubin, was_cached) = match cache::read(key) {
        Some(cubin) => (cubin, true),
        None => {
            let cubin = in_a_context(|| link(&inputs)).map_err(|failure| failure.message)?;
            cache::write(key, &cubin);
            (cubin, false)
        }
    };
    let cubin = &*cubin.leak();
    KEPT.lock().insert(key, cubin);
    Ok(Linked { cubin, was_cached })
}

fn drop_in() -> Result<Vec<u8>, String> {
    let own = loader::object_at(drop_in as _).expect("this code is loaded");
    let path = own.file().with_file_name("malloc.fatbin");
    fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The linker needs a context, though a library is loaded without one.
fn in_a_context<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    if driver::context_id().is_some() {
        return work();
    }
    let (device, mut context, mut count) = (driver::current_device()? as _, ptr::null_mut(), 0);
    // SAFETY: the context is retained while it is current.
    unsafe {
        driver::cuDevicePrimaryCtxRetain(&mut context, device)?;
        driver::cuCtxPushCurrent_v2(context)?;
        let result = work();
        _ = driver::cuCtxPopCurrent_v2(&mut context);
        // With one GPU the program is about to need this very context, which is slow to make.
        _ = driver::cuDeviceGetCount(&mut count);
        if count > 1 {
            _ = driver::cuDevicePrimaryCtxRelease_v2(device);
        }
        result
    }
}

fn link(inputs: &[Image]) -> Result<Vec<u8>, Failure> {
    let mut log = [0_u8; 2048];
    let options = [OPTION_ERROR_LOG, OPTION_ERROR_LOG_BYTES];
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len() - 1];
    let (mut link, mut cubin, mut bytes) = (ptr::null_mut(), ptr::null(), 0);
    // SAFETY: the options and the log outlive the link, and the cubin is copied before it ends.
    let linked = unsafe {
        driver::cuLinkCreate_v2(2, options.as_ptr(), values.as_mut_ptr(), &mut link)?;
        let added = inputs.iter().try_for_each(|input| add(link, input));
        let linked = added
            .and_then(|()| Ok(driver::cuLinkComplete(link, &mut cubin, &mut bytes)?))
            .map(|()| slice::from_raw_parts(cubin, bytes).to_vec());
        _ = driver::cuLinkDestroy(link);
        linked
    };
    linked.map_err(|mut failure| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        for line in log.to_string_lossy().lines() {
            failure.message += &format!("; {line}");
        }
        failure
    })
}

unsafe fn add(link: Handle, input: &Image) -> Result<(), Failure> {
    let unreadable = || Failure::argument("its code cannot be unpacked".into());
    let mut code = input.code().ok_or_else(unreadable)?.into_owned();
    let (kind, mut registers) = match input.kind {
        Kind::Cubin => (INPUT_CUBIN, None),
        Kind::Ptx => {
            code.push(0);
            (INPUT_PTX, input.max_registers())
        }
    };
    let registers = registers.as_mut_slice();
    // SAFETY: the link is open, and copies the code.
    unsafe {
        driver::cuLinkAddData_v2(
            link,
            kind,
            code.as_ptr(),
            code.len(),
            c"module".as_ptr(),
            registers.len() as c_uint,
            &OPTION_MAX_REGISTERS,
            registers.as_mut_ptr(),
        )
    }
    .map_err(Failure::from)
}
