//! Work that happens off the UI thread, and repaints the window when it has something to show.

use eframe::egui::Context;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// A result, with its error worded for the screen.
pub type Fallible<T> = Result<T, String>;

pub fn worded<T>(result: anyhow::Result<T>) -> Fallible<T> {
    result.map_err(|error| format!("{error:#}"))
}

/// One piece of work.
pub struct Task<T>(Arc<OnceLock<T>>);

impl<T: Send + Sync + 'static> Task<T> {
    pub fn spawn(ctx: &Context, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (task, ctx) = (Self(Arc::default()), ctx.clone());
        let slot = task.0.clone();
        thread::spawn(move || {
            slot.get_or_init(work);
            ctx.request_repaint();
        });
        task
    }

    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }
}

/// Empties `slot` once its task is done, and returns the result.
pub fn finished<T: Clone + Send + Sync + 'static>(slot: &mut Option<Task<T>>) -> Option<T> {
    slot.take_if(|task| task.get().is_some())?.get().cloned()
}

/// Work that is redone when its input changes. Only one runs at a time, so typing does not pile it up.
pub struct Derived<K, T> {
    running: Option<(K, Task<T>)>,
    done: Option<(K, Task<T>)>,
}

impl<K, T> Default for Derived<K, T> {
    fn default() -> Self {
        Self { running: None, done: None }
    }
}

impl<K: Clone + PartialEq + Send + 'static, T: Send + Sync + 'static> Derived<K, T> {
    /// The result for this very input, once it is there.
    pub fn of(&mut self, ctx: &Context, input: &K, work: impl FnOnce(K) -> T + Send + 'static) -> Option<&T> {
        if let Some(done) = self.running.take_if(|(_, task)| task.get().is_some()) {
            self.done = Some(done);
        }
        let current = self.done.as_ref().filter(|(known, _)| known == input);
        if current.is_none() && self.running.is_none() {
            let given = input.clone();
            self.running = Some((input.clone(), Task::spawn(ctx, || work(given))));
        }
        current?.1.get()
    }

    /// The last result, whichever input it was for.
    pub fn last(&self) -> Option<&T> {
        self.done.as_ref()?.1.get()
    }
}

type Latest<T> = Mutex<Option<Arc<T>>>;

/// The newest value from a thread that keeps looking, until the feed is dropped.
pub struct Feed<T>(Arc<Latest<T>>);

/// The thread's end of a feed.
pub struct Publisher<T> {
    latest: Weak<Latest<T>>,
    ctx: Context,
}

impl<T: Send + Sync + 'static> Feed<T> {
    pub fn spawn(ctx: &Context, pause: Duration, mut look: impl FnMut(&Publisher<T>) + Send + 'static) -> Self {
        let feed = Self(Arc::default());
        let publisher = Publisher { latest: Arc::downgrade(&feed.0), ctx: ctx.clone() };
        thread::spawn(move || {
            while publisher.is_wanted() {
                let began = Instant::now();
                look(&publisher);
                // A folder that is slow to look at is looked at less often.
                thread::sleep(pause.max(10 * began.elapsed()).min(4 * pause));
            }
        });
        feed
    }

    pub fn get(&self) -> Option<Arc<T>> {
        self.0.lock().expect("no holder panics").clone()
    }
}

impl<T: PartialEq> Publisher<T> {
    /// An unchanged value repaints nothing.
    pub fn publish(&self, value: T) {
        let Some(latest) = self.latest.upgrade() else { return };
        let known = latest.lock().expect("no holder panics").clone();
        if known.as_deref() != Some(&value) {
            *latest.lock().expect("no holder panics") = Some(Arc::new(value));
            self.ctx.request_repaint();
        }
    }
}

impl<T> Publisher<T> {
    pub fn is_wanted(&self) -> bool {
        self.latest.strong_count() > 0
    }
}
