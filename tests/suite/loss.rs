//! The distillation loss and its gradient, through the whole decoder.

use crate::fixtures::{self, Model, PROBLEM, random_adapter, relative_error};
use crate::{Need, Suite, register};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use uopsd::core::settings::Settings;
use uopsd::device::{Features, host_tensor, host_values};
use uopsd::kernel::Engine;
use uopsd::model::{adapter::Adapter, lora::Lora};
use uopsd::ops::{head::Objective, kl::Divergence, likelihood::Likelihood};
use uopsd::plan::UpdatePlan;
use uopsd::train::distil::{Distiller, Example, weighted_sum};
use uopsd::train::learner::{Learner, NotFinite};

const FORWARD: Divergence = Divergence { vocabulary: 448, temperature: 1.0, cap: None, beta: 0.0, top_k: None };
const PLAIN: Objective = Objective::Divergence(FORWARD);

pub fn register(suite: &mut Suite) {
    register!(suite.on_both:
        the_same_prompt_and_a_zero_adapter_give_zero,
        how_a_step_is_split_changes_nothing,
        the_gradient_is_the_slope_of_the_loss,
        the_last_target_token_has_a_position_even_if_it_is_the_pad,
        a_loss_that_is_not_finite_gives_no_gradient,
    );
    register!(suite.on_shaders: shaders_and_plain_forms_agree_end_to_end);
    register!(suite.add(&[Need::Shaders]): so_they_do_with_bindings_too_small_for_the_mlp);
}

fn examples(model: &Model) -> Vec<Example> {
    let target = |text: &str| model.tokens(text)[4..].to_vec();
    [
        (PROBLEM, "51 + 5 = 57. 57 - 9 = 48. 48 + 5 = 53. So it is 53, and not 52 or 54.", 0.5),
        ("Mia has 12 coins, loses 3. How many now?", "12-3=8.", 0.25),
        (PROBLEM, "5", 0.25),
    ]
    .map(|(problem, answer, weight)| Example {
        student_prompt: model.tokens(problem),
        teacher_prompt: model.tokens(&format!("{problem}\nReference: 51+5=56. 56-9=47. 47+5=52.")),
        target: target(answer),
        weight,
        rollout: None,
    })
    .into()
}

fn distil(
    engine: &Engine,
    model: &Model,
    adapter: &Adapter,
    examples: &[Example],
    objective: Objective,
    plan: UpdatePlan,
) -> (f32, Vec<f32>) {
    let (device, config) = (engine.device(), &model.decoder.config);
    let (student, mut sums) = (Lora::upload(device, config, adapter), Lora::zeros(device, config, adapter.rank));
    let distiller = Distiller { engine, decoder: &model.decoder, plan, objective, student: &student, teacher: None };
    let measured = distiller.accumulate(examples, &mut sums, &mut |_| Ok(())).unwrap();
    let loss = weighted_sum(examples, &measured, |weight| weight, |position| position.loss);
    (loss as f32, sums.gradient_of(device, config, adapter).unwrap().iter().flat_map(host_values).collect())
}

fn fresh_adapter(model: &Model) -> Adapter {
    Adapter::new(&model.decoder.config, 4, 8.0, &mut ChaCha8Rng::seed_from_u64(0))
}

fn the_same_prompt_and_a_zero_adapter_give_zero(engine: &Engine) {
    let model = Model::demo(engine);
    let (adapter, plan, mut examples) = (fresh_adapter(&model), model.plan.update.unwrap(), examples(&model));
    assert!(distil(engine, &model, &adapter, &examples, PLAIN, plan).0 > 1e-3);
    examples.iter_mut().for_each(|example| example.teacher_prompt = example.student_prompt.clone());
    let (loss, gradient) = distil(engine, &model, &adapter, &examples, PLAIN, plan);
    assert!(loss.abs() < 1e-6 && gradient.iter().all(|entry| entry.abs() < 1e-4), "{loss}");
}

fn how_a_step_is_split_changes_nothing(engine: &Engine) {
    let model = Model::demo(engine);
    let (adapter, examples, whole) =
        (random_adapter(&model.decoder.config, 5, 7.0), examples(&model), model.plan.update.unwrap());
    let (loss, gradient) = distil(engine, &model, &adapter, &examples, PLAIN, whole);
    assert_eq!(whole.kept_layers(200), 4);
    let one_by_one = UpdatePlan { batch_tokens: 1, loss_rows: 7, ..whole };
    for plan in [one_by_one, UpdatePlan { activation_bytes: 0, ..whole }] {
        let (other_loss, other_gradient) = distil(engine, &model, &adapter, &examples, PLAIN, plan);
        assert!((other_loss / loss - 1.0).abs() < 3e-3 && relative_error(&other_gradient, &gradient) < 3e-3);
    }
}

fn the_gradient_is_the_slope_of_the_loss(engine: &Engine) {
    let model = Model::demo(engine);
    let (adapter, examples, plan) =
        (random_adapter(&model.decoder.config, 5, 7.0), examples(&model), model.plan.update.unwrap());
    let mut losses = Vec::new();
    let divergences = [FORWARD, Divergence { temperature: 1.7, ..FORWARD }, Divergence { cap: Some(0.05), ..FORWARD }];
    let likelihood = Objective::Likelihood(Likelihood { vocabulary: 448, temperature: 1.2 });
    for objective in divergences.map(Objective::Divergence).into_iter().chain([likelihood]) {
        let (loss, gradient) = distil(engine, &model, &adapter, &examples, objective, plan);
        let norm = gradient.iter().map(|entry| entry * entry).sum::<f32>().sqrt();
        let [above, below] = [2e-3, -2e-3].map(|distance| {
            let (mut moved, mut direction) = (adapter.clone(), gradient.iter().map(|entry| entry * distance / norm));
            for factor in &mut moved.factors {
                *factor = factor.clone()
                    + host_tensor(direction.by_ref().take(factor.shape().num_elements()).collect(), factor.dims());
            }
            distil(engine, &model, &moved, &examples, objective, plan).0
        });
        assert!(
            ((above - below) / 4e-3 / norm - 1.0).abs() < 0.05,
            "{objective:?}: the slope is {}, not {norm}",
            (above - below) / 4e-3
        );
        losses.push(loss);
    }
    assert!(losses[1] != losses[0] && losses[2] < losses[0]);
}

fn the_last_target_token_has_a_position_even_if_it_is_the_pad(engine: &Engine) {
    let model = Model::demo(engine);
    let (adapter, plan) = (fresh_adapter(&model), model.plan.update.unwrap());
    let total = |target: Vec<u32>| {
        let example = Example { weight: target.len() as f32, target, ..examples(&model).remove(1) };
        distil(engine, &model, &adapter, &[example], PLAIN, plan).0
    };
    let start = examples(&model).remove(1).target[..3].to_vec();
    let [with_pad, with_end] = [0, 2].map(|last| total([&start[..], &[last]].concat()));
    assert!(with_pad > total(start) + 1e-5 && (with_pad - with_end).abs() < 1e-6);
}

fn a_loss_that_is_not_finite_gives_no_gradient(engine: &Engine) {
    let model = Model::demo(engine);
    let learner = Learner::new(engine.device(), &model.decoder.config, fresh_adapter(&model), &Settings::demo());
    let gradient = |examples: &[Example]| {
        learner.gradient(engine, &model.decoder, model.plan.update.unwrap(), PLAIN, examples, &mut |_| Ok(()))
    };
    assert!(gradient(&examples(&model)).unwrap().norm > 0.0);
    assert!(gradient(&[Example { weight: f32::NAN, ..examples(&model).remove(0) }]).err().unwrap().is::<NotFinite>());
}

fn shaders_and_plain_forms_agree_end_to_end(engine: &Engine) {
    let [(loss, gradient), (plain_loss, plain_gradient)] = [engine, &Engine::plain()].map(|engine| {
        let model = Model::demo(engine);
        distil(
            engine,
            &model,
            &random_adapter(&model.decoder.config, 5, 7.0),
            &examples(&model),
            PLAIN,
            model.plan.update.unwrap(),
        )
    });
    assert!((loss / plain_loss - 1.0).abs() < 5e-3 && relative_error(&gradient, &plain_gradient) < 5e-3);
}

/// 85 rows of the demo's MLP fit, and the batch has more.
fn so_they_do_with_bindings_too_small_for_the_mlp() {
    let engine =
        fixtures::posing_as(Features { binding_bytes: 256 << 10, ..fixtures::gpu_info().unwrap().features.unwrap() });
    assert!(
        examples(&Model::demo(&engine))
            .iter()
            .map(|example| example.student_prompt.len() + example.target.len())
            .sum::<usize>()
            > 90
    );
    shaders_and_plain_forms_agree_end_to_end(&engine);
}
