//! A run's figures as TensorBoard scalars: TensorFlow's `Event` messages, each framed as a TFRecord.

use super::{EvalRecord, StepRecord};
use prost::Message;
use serde_json::Value;
use std::{path::Path, time::SystemTime};

pub const FILE: &str = "events.out.tfevents.uopsd";

#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(int64, tag = 2)]
    step: i64,
    #[prost(message, optional, tag = 5)]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = 1)]
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = 1)]
    tag: String,
    /// Optional, as a plain field would leave a zero out.
    #[prost(float, optional, tag = 2)]
    simple_value: Option<f32>,
}

pub fn step(record: &StepRecord, time: SystemTime) -> Vec<u8> {
    event("train", record.step, serde_json::json!(record), time)
}

pub fn eval(record: &EvalRecord, time: SystemTime) -> Vec<u8> {
    let name = Path::new(&record.file).file_name().unwrap_or_default().to_string_lossy();
    event(&format!("eval/{name}"), record.step, serde_json::json!(record), time)
}

fn event(prefix: &str, step: usize, record: Value, time: SystemTime) -> Vec<u8> {
    let wall_time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let summary = Some(Summary { value: scalars(prefix.into(), &record) });
    let data = Event { wall_time, step: step as i64, summary }.encode_to_vec();
    let checksum = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}

fn scalars(tag: String, value: &Value) -> Vec<Scalar> {
    match value {
        Value::Number(number) => vec![Scalar { tag, simple_value: number.as_f64().map(|number| number as f32) }],
        Value::Object(fields) => (fields.iter().filter(|(name, _)| *name != "step"))
            .flat_map(|(name, field)| scalars(format!("{tag}/{name}"), field))
            .collect(),
        _ => Vec::new(),
    }
}
