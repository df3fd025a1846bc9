//! The desktop app. It starts the command line as a child process and follows run folders, so a run outlives the
//! window and no fault of a GPU driver reaches it.

mod app;
mod cli;
mod follow;
mod screens;
mod task;
mod text;
mod theme;
mod widgets;
mod words;

pub use app::{App, Options};
pub use eframe::egui;

use anyhow::{Context, Result, anyhow};
use eframe::{egui::ViewportBuilder, egui_wgpu::WgpuSetup, wgpu::PowerPreference};
use std::path::PathBuf;

/// Shows the window until it is closed. `cli` is the `uopsd` binary, and `run` a folder to open.
pub fn run(cli: PathBuf, run: Option<PathBuf>) -> Result<()> {
    let home = dirs::data_local_dir().context("this account has no folder for application data")?.join("uopsd");
    let viewport = ViewportBuilder::default()
        .with_app_id("uopsd")
        .with_icon(widgets::logo::icon())
        .with_inner_size([1280.0, 800.0])
        .with_min_inner_size(app::SMALLEST)
        .with_drag_and_drop(true);
    let mut native =
        eframe::NativeOptions { viewport, persistence_path: Some(home.join("app.ron")), ..Default::default() };
    // On a laptop with two GPUs, this leaves the stronger one to the trainer.
    if let WgpuSetup::CreateNew(setup) = &mut native.wgpu_options.wgpu_setup {
        setup.power_preference = PowerPreference::from_env().unwrap_or(PowerPreference::LowPower);
    }
    let options = Options { cli, home, run, demo_flags: Vec::new() };
    eframe::run_native("uopsd", native, Box::new(|creation| Ok(Box::new(App::new(creation, options)))))
        .map_err(|error| anyhow!("{error}"))
}
