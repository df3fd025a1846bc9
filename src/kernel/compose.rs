//! From a template in `shaders/` and its constants to WGSL.
//!
//! Templates are minijinja, with `#` opening a statement line. Storage buffers are numbered in the order in
//! which they are declared, and `params`, a shader's `Params` struct, comes last.

use anyhow::{Context, Result, anyhow};
use minijinja::{Environment, Value, syntax::SyntaxConfig};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use std::{collections::BTreeMap, sync::LazyLock};

macro_rules! templates {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../shaders/", $path)))),*] };
}

pub(super) const TEMPLATES: &[(&str, &str)] = templates![
    "activate.wgsl",
    "attention/cooperative/forward.wgsl",
    "attention/cooperative/key_value_gradient.wgsl",
    "attention/cooperative/query_gradient.wgsl",
    "attention/cooperative/steps.wgsl",
    "attention/cooperative/tiles.wgsl",
    "attention/forward.wgsl",
    "attention/key_value_gradient.wgsl",
    "attention/merge.wgsl",
    "attention/own_rows.wgsl",
    "attention/paged.wgsl",
    "attention/query_gradient.wgsl",
    "attention/splits.wgsl",
    "attention/tiles.wgsl",
    "common/cache.wgsl",
    "common/cooperative.wgsl",
    "common/halves.wgsl",
    "common/heads.wgsl",
    "common/int8.wgsl",
    "common/reduce.wgsl",
    "common/softmax.wgsl",
    "common/thread.wgsl",
    "common/totals.wgsl",
    "common/weights.wgsl",
    "draw.wgsl",
    "factor_gradient.wgsl",
    "gather.wgsl",
    "kl.wgsl",
    "likelihood.wgsl",
    "linear/cooperative.wgsl",
    "linear/direct.wgsl",
    "linear/few_rows.wgsl",
    "linear/finish.wgsl",
    "linear/operands.wgsl",
    "linear/tiled.wgsl",
    "narrow.wgsl",
    "norm_backward.wgsl",
    "rope.wgsl",
    "stream.wgsl",
    "swiglu_backward.wgsl",
];

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder().line_statement_prefix("#").keep_trailing_newline(true).build().expect("valid syntax"),
    );
    environment
        .set_loader(|name| Ok(TEMPLATES.iter().find(|(path, _)| *path == name).map(|(_, text)| text.to_string())));
    environment
});

/// What a template is specialised on. Flags are 0 or 1.
pub type Constants = Vec<(&'static str, usize)>;

pub struct Shader {
    pub name: &'static str,
    pub wgsl: String,
    pub module: naga::Module,
    pub validation: ModuleInfo,
}

impl Shader {
    /// `name` is a template's path without its extension.
    pub fn compose(name: &'static str, constants: &Constants) -> Result<Self> {
        let context: BTreeMap<&str, Value> = constants.iter().map(|&(key, value)| (key, value.into())).collect();
        let render = |path: &str| ENVIRONMENT.get_template(path)?.render(context.clone());
        let text = render("common/thread.wgsl").and_then(|opening| Ok(opening + &render(&format!("{name}.wgsl"))?));
        let wgsl = with_bindings(&text.map_err(|error| anyhow!("{error:#}"))?);
        Self::parse(name, wgsl).with_context(|| format!("shader {name} with {constants:?}"))
    }

    pub(super) fn parse(name: &'static str, wgsl: String) -> Result<Self> {
        let module = naga::front::wgsl::parse_str(&wgsl).map_err(|error| anyhow!(error.emit_to_string(&wgsl)))?;
        let validation = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        let validation = validation.map_err(|error| anyhow!(error.emit_to_string(&wgsl)))?;
        Ok(Self { name, wgsl, module, validation })
    }

    pub fn lanes(&self) -> u32 {
        self.module.entry_points[0].workgroup_size[0]
    }

    pub fn workgroup_bytes(&self) -> usize {
        let globals = self.module.global_variables.iter().map(|(_, global)| global);
        let shared = globals.filter(|global| global.space == naga::AddressSpace::WorkGroup);
        shared
            .map(|global| self.module.types[global.ty].inner.size(self.module.to_ctx()).next_multiple_of(16) as usize)
            .sum()
    }
}

fn with_bindings(text: &str) -> String {
    let (mut wgsl, mut binding) = (String::new(), 0);
    for line in text.lines().chain(["var<storage, read> params: Params;"]) {
        if line.starts_with("var<storage") {
            wgsl += &format!("@group(0) @binding({binding}) ");
            binding += 1;
        }
        wgsl += line;
        wgsl.push('\n');
    }
    wgsl
}
