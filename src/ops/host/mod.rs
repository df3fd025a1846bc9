//! The CPU's own forms of the ops in which it spends its time. Like the shaders, they are checked against the plain forms.

pub mod attention;
pub mod exponentials;
pub mod panels;
pub mod product;
