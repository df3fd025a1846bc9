"""uopsd against transformers and PEFT: prompts, greedy tokens, log-probabilities, and whole runs.

UOPSD is the binary. UOPSD_TEST_DEVICE is the device that runs shaders. Tests on Qwen3's own files and on AddSub
are skipped, and say so, without UOPSD_TEST_DATA.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "scripts"))
import audit_run

SHADERS = os.environ.get("UOPSD_TEST_DEVICE", "vulkan")
DATA = Path(os.environ.get("UOPSD_TEST_DATA", ""))
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Ada has 51 stamps, wins 5 more, loses 9. How many now?"

on_both = pytest.mark.parametrize("device", ["cpu", SHADERS])
needs_data = pytest.mark.skipif("UOPSD_TEST_DATA" not in os.environ, reason="needs UOPSD_TEST_DATA")

AWKWARD = {
    "hidden_size": 50,
    "intermediate_size": 77,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 451,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "rope_theta": 500.0,
}
LAYOUTS = {
    "qwen3, untied, in shards": ("qwen3", torch.bfloat16, {"head_dim": 20, "tie_word_embeddings": False}),
    "qwen3, f32": ("qwen3", torch.float32, {"head_dim": 20, "tie_word_embeddings": True}),
    "qwen2, f16": ("qwen2", torch.float16, {"hidden_size": 120, "tie_word_embeddings": True}),
    "llama, llama3 rope": (
        "llama",
        torch.bfloat16,
        {"hidden_size": 120, "rope_parameters": LLAMA3_ROPE | {"original_max_position_embeddings": 32}},
    ),
}


def uopsd(*words, **flags):
    line = [os.environ.get("UOPSD", "uopsd"), *map(str, words), "--json"]
    line += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "Not using" not in done.stderr, done.stderr
    return [json.loads(row) for row in done.stdout.splitlines()]


def random_model(folder, family, dtype, tokenizer=ROOT / "assets/demo/model", **sizes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **AWKWARD | {"num_hidden_layers": 2, "eos_token_id": 2} | sizes)
    model = AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        is_gain = "norm" in name
        weight.data.normal_(float(is_gain), 0.3 if weight.ndim == 1 else weight.shape[1] ** -0.5)
    model.to(dtype).save_pretrained(folder, max_shard_size="100KB")
    for file in [*tokenizer.glob("tokenizer*"), *tokenizer.glob("*.jinja")]:
        shutil.copyfile(file, folder / file.name)
    return folder


def prompt_ids(tokenizer, message, thinking=False):
    messages = [{"role": "user", "content": message}]
    text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, enable_thinking=thinking)
    return tokenizer(text, add_special_tokens=False).input_ids


def assert_greedy_matches(name, device, reference=None, tolerance=0.02, **flags):
    """Returns our tokens. A tie closer than the tolerance may fall either way."""
    (ours,) = uopsd("sample", model=name, device=device, prompt=PROMPT, temperature=0, max_new_tokens=20, **flags)
    model = reference or AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        ids = torch.tensor([ours["prompt_tokens"] + ours["tokens"][:-1]])
        table = model(ids).logits[0, -len(ours["tokens"]) :].log_softmax(-1)
    theirs = table[range(len(table)), ours["tokens"]]
    error = (theirs - torch.tensor(ours["logprobs"])).abs().max()
    best = table[:, : len(tokenizer)].max(-1)
    print(f"largest log-probability error: {error:.5f}; same tokens: {best.indices.tolist() == ours['tokens']}")
    assert error < tolerance
    assert (best.values - theirs).max() < tolerance
    assert ours["text"] == tokenizer.decode(ours["tokens"], skip_special_tokens=True)
    return ours


def assert_audit_passes(run, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["audit_run.py", str(run)])
    with pytest.raises(SystemExit) as ending:
        audit_run.main()
    assert not ending.value.code


@on_both
def test_smollm2(device):
    ours = assert_greedy_matches(SMOL, device)
    assert ours["prompt_tokens"] == prompt_ids(AutoTokenizer.from_pretrained(SMOL), PROMPT)


@on_both
@pytest.mark.parametrize("layout", LAYOUTS)
def test_awkward_shapes(tmp_path, layout, device):
    family, dtype, sizes = LAYOUTS[layout]
    assert_greedy_matches(random_model(tmp_path, family, dtype, **sizes), device)


@on_both
def test_int8_weights_match_an_independent_quantiser(tmp_path, device):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 32, "tie_word_embeddings": False}
    folder = random_model(tmp_path, "qwen3", torch.bfloat16, **sizes)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for weight in (weight for weight in model.parameters() if weight.ndim == 2):
        groups = weight.data.view(-1, 32)
        scales = groups.abs().amax(1, keepdim=True) / 127
        codes = groups / scales
        groups.copy_((codes.abs() + 0.5).floor() * codes.sign() * scales)
    assert_greedy_matches(folder, device, reference=model, tolerance=0.005, weights="int8")
    # The tolerance is tight enough to tell the rounded weights from the file's.
    with pytest.raises(AssertionError):
        assert_greedy_matches(folder, device, reference=model, tolerance=0.005)


@needs_data
@on_both
def test_qwen3_vocabulary_in_more_than_one_binding(tmp_path, device):
    sizes = {
        "hidden_size": 450,
        "head_dim": 20,
        "vocab_size": 151936,
        "num_hidden_layers": 1,
        "tie_word_embeddings": True,
    }
    assert_greedy_matches(random_model(tmp_path, "qwen3", torch.bfloat16, DATA / "qwen3/tokenizer", **sizes), device)


@needs_data
@pytest.mark.parametrize(
    "file",
    [
        *[f"{name}/tokenizer_config.json" for name in ["Qwen3-1.7B", "Qwen3-4B-Base", "Qwen3-4B-Instruct-2507"]],
        *[f"templates/{name}.jinja" for name in ["qwen3", "qwen3_instruct_2507"]],
    ],
)
def test_qwen3_prompts(tmp_path, file):
    random_model(tmp_path, "qwen3", torch.bfloat16, DATA / "qwen3/tokenizer", head_dim=8, vocab_size=151936)
    target = "chat_template.jinja" if file.endswith("jinja") else "tokenizer_config.json"
    shutil.copyfile(DATA / "qwen3" / file, tmp_path / target)
    tokenizer, message = (
        AutoTokenizer.from_pretrained(tmp_path),
        "  求 $\\frac{1}{2}$ of e\u0301 {x}?\n\n<think>it's 1234 ",
    )
    for thinking in [False, True]:
        flags = {"model": tmp_path, "device": "cpu", "max_new_tokens": 1, "student_thinking": str(thinking).lower()}
        assert uopsd("sample", prompt=message, **flags)[0]["prompt_tokens"] == prompt_ids(tokenizer, message, thinking)


@on_both
@pytest.mark.parametrize(
    "options", [{"target_modules": "all-linear"}, {"target_modules": ["v_proj", "up_proj"], "use_rslora": True}]
)
def test_an_adapter_that_peft_made(tmp_path, options, device):
    folder = random_model(tmp_path, "qwen3", torch.bfloat16, head_dim=20)
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model = get_peft_model(base, LoraConfig(r=5, lora_alpha=3, init_lora_weights=False, **options))
    model.save_pretrained(tmp_path / "adapter")
    adapted = assert_greedy_matches(folder, device, model, adapter=tmp_path / "adapter")
    assert adapted["tokens"] != assert_greedy_matches(folder, device)["tokens"]


@on_both
@pytest.mark.parametrize(
    "flags",
    [
        {"speculative_tokens": 3},
        {"clip": 0.05, "teacher_ema": 0.9, "targets": 2, "loss_temperature": 1.1, "adaptive_rollouts": "true"},
    ],
)
def test_the_demo_passes_the_audit(tmp_path, monkeypatch, flags, device):
    uopsd("demo", out=tmp_path, device=device, checkpoint_every=1, eval_samples=1, **flags)
    assert_audit_passes(tmp_path, monkeypatch)


@pytest.mark.parametrize("kernels", ["direct", "tiled", "subgroup", "cooperative"])
def test_every_kernel_family(tmp_path, monkeypatch, kernels):
    flags = {"steps": 2, "problems_per_step": 6, "checkpoint_every": 1, "eval_samples": 1, "eval_max_new_tokens": 1}
    uopsd("demo", out=tmp_path, device=SHADERS, kernels=kernels, **flags)
    assert_audit_passes(tmp_path, monkeypatch)
    adapter = tmp_path / "checkpoints/step-000002"
    model = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(tmp_path / "model", dtype=torch.float32), adapter
    )
    assert_greedy_matches(tmp_path / "model", SHADERS, model, kernels=kernels, adapter=adapter)


@needs_data
def test_smollm2_trains_on_addsub(tmp_path, monkeypatch):
    flags = {
        "steps": 2,
        "problems_per_step": 2,
        "rollouts": 4,
        "max_new_tokens": 96,
        "threshold": 0,
        "force_answers": "true",
        "speculative_tokens": 3,
        "checkpoint_every": 1,
        "lr": 2e-4,
    }
    problems = DATA / "problems/addsub.jsonl"
    uopsd("train", ROOT / "examples/smollm2.toml", model=SMOL, problems=problems, out=tmp_path, device=SHADERS, **flags)
    assert_audit_passes(tmp_path, monkeypatch)


@pytest.mark.parametrize("labels", [[], ["red", "blue", "light green"]])
def test_a_forced_answer_is_greedy_or_the_likeliest_label(tmp_path, labels):
    question = "What colour is the sky on a clear day?"
    (tmp_path / "problems.jsonl").write_text(json.dumps({"problem": question}))
    flags = {"steps": 1, "problems_per_step": 1, "rollouts": 3, "max_new_tokens": 4, "student_prompt": "{problem}"}
    flags |= {"labels": ",".join(labels)} if labels else {}
    uopsd("train", model=SMOL, problems=tmp_path / "problems.jsonl", out=tmp_path / "run", device="cpu", **flags)
    rollouts = json.loads((tmp_path / "run/votes/step-000001.jsonl").read_text())["rollouts"]
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32),
        AutoTokenizer.from_pretrained(SMOL),
    )
    cue = "\n\nThe final answer is $\\boxed{"

    def score(before, text):
        tokens = tokenizer.encode(text, add_special_tokens=False)
        table = model(torch.tensor([before + tokens[:-1]])).logits[0, -len(tokens) :].log_softmax(-1)
        return table[range(len(tokens)), tokens].sum().item()

    forced = [rollout for rollout in rollouts if rollout["forced"] and not rollout["finished"]]
    assert forced
    for rollout in forced:
        before = prompt_ids(tokenizer, question) + rollout["tokens"]
        if labels:
            assert rollout["answer"] == max(labels, key=lambda label: score(before, f"{cue}{label}}}"))
        else:
            cued = torch.tensor([before + tokenizer.encode(cue, add_special_tokens=False)])
            greedy = model.generate(cued, do_sample=False, max_new_tokens=20)[0, len(before) :]
            assert tokenizer.decode(greedy).startswith(rollout["closing"])
