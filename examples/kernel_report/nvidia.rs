//! A shader through our CUDA lowering, NVRTC and ptxas, for an H100.

use crate::Resources;
use anyhow::{Context, Result, anyhow, ensure};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use regex::Regex;
use std::path::Path;
use std::process::Command;
use uopsd::kernel::{Shader, cuda};

/// What one of its multiprocessors has.
const REGISTERS: usize = 64 << 10;
const SHARED_BYTES: usize = 228 << 10;
const LANES: usize = 2048;
const WORKGROUPS: usize = 32;

pub fn compile(shader: &Shader) -> Result<Resources> {
    let options = CompileOptions { arch: Some("sm_90"), ..CompileOptions::default() };
    let ptx = compile_ptx_with_opts(cuda::lower(shader)?, options).map_err(|error| anyhow!("NVRTC: {error}"))?;
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("kernel.ptx"), ptx.to_src())?;
    let log = output(folder.path(), "ptxas", &["-v", "-arch=sm_90", "kernel.ptx", "-o", "kernel.cubin"])?;
    let code = output(folder.path(), "nvdisasm", &["-c", "kernel.cubin"])?;

    let before = |words: &str| {
        let found = Regex::new(&format!(r"(\d+) {words}")).expect("valid").captures(&log)?;
        found[1].parse::<usize>().ok()
    };
    let count = |pattern: &str| Regex::new(pattern).expect("valid").find_iter(&code).count();
    let (registers, lanes) = (before("registers").context("ptxas named no registers")?, shader.lanes() as usize);
    let (workgroup_bytes, padded_lanes) = (before("bytes smem").unwrap_or(0), lanes.next_multiple_of(32));
    // Registers are given out in eights, and the driver takes 1 KiB of shared memory for each workgroup.
    let by_registers = REGISTERS / (registers.next_multiple_of(8) * padded_lanes);
    let resident = by_registers.min(SHARED_BYTES / (workgroup_bytes + 1024)).min(LANES / padded_lanes).min(WORKGROUPS);
    Ok(Resources {
        registers,
        // The frame also holds any array that did not stay in registers.
        spilled_bytes: before("bytes stack frame").context("ptxas named no stack frame")?,
        workgroup_bytes,
        occupancy: (resident * padded_lanes) as f64 / LANES as f64,
        loads: (count(r"\bLDG\S*\.128"), count(r"\bLDG\b")),
        tensor_instructions: count(r"\bHMMA\b"),
    })
}

fn output(folder: &Path, program: &str, arguments: &[&str]) -> Result<String> {
    let done = Command::new(program).current_dir(folder).args(arguments).output();
    let done = done.with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    ensure!(done.status.success(), "{program}: {text}");
    Ok(text)
}
