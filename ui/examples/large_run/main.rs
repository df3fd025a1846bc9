//! Measures the app in a real window, on a run of the paper's size: `large_run FOLDER`.
//! The run is written first if FOLDER does not exist, and the measurement then needs a second call.

mod synthetic;

use anyhow::{Context as _, Result, anyhow};
use cpu_time::ThreadTime;
use eframe::egui::epaint::{ClippedShape, Shape};
use eframe::egui::{self, Event, Key, Modifiers, MouseWheelUnit, PointerButton, Pos2, TouchPhase, pos2, vec2};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use uopsd_ui::{App, Options};

const FRAMES: usize = 400;
const IDLE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    FirstView,
    Indexing,
    ScrollingVotes,
    OpeningProblem,
    ScrollingProblem,
    Settling,
    Idle,
}

struct Probe {
    app: App,
    stage: Stage,
    began: Instant,
    frame_began: ThreadTime,
    /// The UI thread's CPU time for each frame of this stage, in milliseconds.
    frames: Vec<f64>,
    /// Where a row that was trained on lies.
    trained: Option<Pos2>,
}

fn place_of(shapes: &[ClippedShape], wanted: impl Fn(&str) -> bool) -> Option<Pos2> {
    shapes.iter().rev().find_map(|clipped| match &clipped.shape {
        Shape::Text(text) if wanted(text.galley.text()) && clipped.clip_rect.contains(text.pos + vec2(0.0, 12.0)) => {
            Some(text.pos + vec2(0.0, 6.0))
        }
        _ => None,
    })
}

impl Probe {
    fn next(&mut self, stage: Stage) {
        (self.stage, self.began, self.frames) = (stage, Instant::now(), Vec::new());
    }

    fn report_frames(&mut self, what: &str) {
        self.frames.sort_by(f64::total_cmp);
        let [median, high, most] =
            [0.5, 0.99, 1.0].map(|share| self.frames[(share * (self.frames.len() - 1) as f64) as usize]);
        println!("{what}: median {median:.2} ms a frame, 99th percentile {high:.2} ms, most {most:.2} ms");
    }
}

impl eframe::App for Probe {
    fn raw_input_hook(&mut self, _: &egui::Context, input: &mut egui::RawInput) {
        let (modifiers, pos) = (Modifiers::NONE, self.trained.unwrap_or_default());
        let wheel = |points: f32| Event::MouseWheel {
            unit: MouseWheelUnit::Point,
            delta: vec2(0.0, -points),
            phase: TouchPhase::Move,
            source: egui::MouseWheelSource::Trackpad,
            modifiers,
        };
        input.events.extend(match self.stage {
            Stage::FirstView => {
                vec![Event::Key {
                    key: Key::Num2,
                    physical_key: None,
                    pressed: true,
                    repeat: false,
                    modifiers: Modifiers::COMMAND,
                }]
            }
            Stage::ScrollingVotes => vec![Event::PointerMoved(pos2(300.0, 500.0)), wheel(120.0)],
            Stage::OpeningProblem if self.frames.len() == 30 => {
                let click = [true, false].map(|pressed| Event::PointerButton {
                    pos,
                    button: PointerButton::Primary,
                    pressed,
                    modifiers,
                });
                [Event::PointerMoved(pos)].into_iter().chain(click).collect()
            }
            Stage::ScrollingProblem => {
                vec![
                    Event::PointerMoved(pos2(1000.0, 400.0)),
                    wheel(if self.frames.len() % 100 < 50 { 60.0 } else { -60.0 }),
                ]
            }
            Stage::Settling => vec![Event::PointerGone],
            _ => Vec::new(),
        });
        self.frame_began = ThreadTime::now();
    }

    fn ui(&mut self, ui: &mut egui::Ui, frame: &mut eframe::Frame) {
        self.app.ui(ui, frame);
        if !matches!(self.stage, Stage::Indexing | Stage::Idle) {
            ui.request_repaint();
        }
    }

    fn output_hook(&mut self, ctx: &egui::Context, output: &mut egui::FullOutput) {
        // eframe tessellates after this hook, so that work is repeated here to be counted.
        std::hint::black_box(ctx.tessellate(output.shapes.clone(), output.pixels_per_point));
        self.frames.push(1000.0 * self.frame_began.elapsed().as_secs_f64());
        let (shapes, seconds) = (&output.shapes, self.began.elapsed().as_secs_f64());
        self.trained = place_of(shapes, |text| text == "trained");
        match self.stage {
            Stage::FirstView if place_of(shapes, |text| text == "✓ right").is_some() => {
                println!("first votes in view: {seconds:.2} s after the start");
                self.stage = Stage::Indexing;
            }
            Stage::Indexing if place_of(shapes, |text| text.starts_with("4,800 votes")).is_some() => {
                println!("all 4,800 votes listed: {seconds:.2} s after the start");
                self.next(Stage::ScrollingVotes);
            }
            Stage::ScrollingVotes if self.frames.len() == FRAMES => {
                self.report_frames("scrolling the votes");
                self.next(Stage::OpeningProblem);
            }
            Stage::OpeningProblem if place_of(shapes, |text| text == "Target").is_some() => {
                self.next(Stage::ScrollingProblem)
            }
            Stage::ScrollingProblem if self.frames.len() == FRAMES => {
                self.report_frames("scrolling a shaded target");
                self.next(Stage::Settling);
            }
            Stage::Settling if seconds > 3.0 => {
                self.next(Stage::Idle);
                let ctx = ctx.clone();
                std::thread::spawn(move || watch_idle(&ctx));
            }
            _ => {}
        }
    }
}

fn watch_idle(ctx: &egui::Context) {
    std::thread::sleep(Duration::from_secs(1));
    let before = ctx.cumulative_frame_nr();
    std::thread::sleep(IDLE);
    println!("idle for {IDLE:?}: {} frames", ctx.cumulative_frame_nr() - before);
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    println!(
        "peak resident memory: {}",
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim()
    );
    ctx.send_viewport_cmd(egui::ViewportCommand::Close);
}

fn main() -> Result<()> {
    let (began, run) = (Instant::now(), PathBuf::from(std::env::args_os().nth(1).context("usage: large_run FOLDER")?));
    if !run.exists() {
        println!("Writing the run. Call this again to measure.");
        return synthetic::write(&run);
    }
    let home = tempfile::tempdir()?;
    let viewport = egui::ViewportBuilder::default().with_inner_size([1280.0, 720.0]);
    let native =
        eframe::NativeOptions { viewport, persistence_path: Some(home.path().join("app.ron")), ..Default::default() };
    let options = Options { cli: "uopsd".into(), home: home.path().into(), run: Some(run), demo_flags: Vec::new() };
    let probe = |creation: &eframe::CreationContext<'_>| -> Box<dyn eframe::App> {
        Box::new(Probe {
            app: App::new(creation, options),
            stage: Stage::FirstView,
            began,
            frame_began: ThreadTime::now(),
            frames: Vec::new(),
            trained: None,
        })
    };
    eframe::run_native("uopsd", native, Box::new(|creation| Ok(probe(creation)))).map_err(|error| anyhow!("{error}"))
}
