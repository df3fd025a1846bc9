"""Each export format in the tool that it is for: PEFT, transformers, llama.cpp and Ollama.

UOPSD is the binary; llama-server and ollama must be on the PATH. The random Qwen3 is skipped, and says so, without
UOPSD_TEST_DATA.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
import warnings
from types import SimpleNamespace

import gguf
import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from test_parity import DATA, LAYOUTS, PROMPT, SMOL, needs_data, random_model, uopsd
from transformers import AutoModelForCausalLM, AutoTokenizer

# With the tokenizer and the chat template of a published model.
PUBLISHED = ["smollm2", pytest.param("qwen3", marks=needs_data)]
TEXTS = [
    "Ada has 1234567 stamps, and I'LL say she's won 3.14159 more.",
    "  求 $\\frac{1}{2}$ of é {x}?\r\n\n\t<think>it's ٣٤ ½ 🙂</think>   ",
    "if (a<=b) {\n        return;\n}\n",
]
# In log-probability. llama.cpp rounds activations to the type of the weights, and its attention cache to f16.
TOLERANCE = {"f32": 0.03, "bf16": 0.08, "q8_0": 0.35}


def sample(model, **flags):
    return uopsd("sample", model=model, device="cpu", prompt=PROMPT, temperature=0, max_new_tokens=12, **flags)[0]


def load(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def peft_adapter(base, folder, size, **options):
    """Alpha is not the rank, and `size` scales B."""
    torch.manual_seed(1)
    options = {"r": 4, "lora_alpha": 10, "target_modules": "all-linear", "init_lora_weights": False} | options
    get_peft_model(load(base), LoraConfig(**options)).save_pretrained(folder)
    return scaled(folder, folder, size)


def scaled(adapter, folder, size):
    folder.mkdir(exist_ok=True)
    tensors = load_file(adapter / "adapter_model.safetensors")
    tensors = {key: value * (size if "lora_B" in key else 1) for key, value in tensors.items()}
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text((adapter / "adapter_config.json").read_text())
    return folder


def make_case(name, folder):
    """Returns what to export, its adapter's folder and its base."""
    if name == "demo":
        uopsd("demo", out=folder / "run", device="cpu", steps=3, lr=4e-3, eval_samples=1, eval_max_new_tokens=1)
        return folder / "run", folder / "run/checkpoints/step-000003", folder / "run/model"
    base, size, options = folder / "base", 0.25, {}
    if name == "smollm2":
        base = SMOL
    elif name == "qwen3":
        sizes = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 32, "vocab_size": 151936}
        random_model(base, "qwen3", torch.bfloat16, DATA / "qwen3/tokenizer", tie_word_embeddings=False, **sizes)
        shutil.copyfile(DATA / "qwen3/Qwen3-1.7B/generation_config.json", base / "generation_config.json")
    else:
        family, dtype, sizes = LAYOUTS[name]
        random_model(base, family, dtype, **sizes | {"vocab_size": 448})
        size, options = 0.3, {"target_modules": ["q_proj", "k_proj", "up_proj"], "use_rslora": True}
    adapter = peft_adapter(base, folder / "adapter", size, **options)
    return adapter, adapter, base


@pytest.fixture(scope="module", params=[*PUBLISHED, "demo", "qwen2, f16", "llama, llama3 rope"])
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    source, adapter, base = make_case(request.param, folder)
    yield SimpleNamespace(
        name=request.param, source=source, adapter=adapter, base=base, ours=sample(base, adapter=adapter), folder=folder
    )
    shutil.rmtree(folder)


def export(source, out, **flags):
    (report,) = uopsd("export", source, out=out, **flags)
    return report


def logits(model, ours):
    with torch.no_grad():
        return model(torch.tensor([ours["prompt_tokens"] + ours["tokens"][:-1]])).logits[0, -len(ours["tokens"]) :]


def distance(label, theirs, ours):
    """The largest difference in the log-probabilities of our tokens."""
    if not isinstance(theirs, list):
        theirs = theirs.log_softmax(-1)[range(len(theirs)), ours["tokens"]].tolist()
    largest = max(abs(left - right) for left, right in zip(theirs, ours["logprobs"], strict=True))
    print(f"{label}: {largest:.5f}")
    return largest


@contextlib.contextmanager
def server(start, ready):
    """`start` launches it on the port that it is given. Yields a function that posts JSON to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener, process = urllib.request.build_opener(urllib.request.ProxyHandler({})), start(port)

    def post(path, **body):
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode() if body else None)
        with opener.open(request, timeout=300) as response:
            return json.loads(response.read().decode(errors="replace"))

    try:
        for _ in range(3000):
            assert process.poll() is None, "the server has ended"
            with contextlib.suppress(OSError):
                post(ready)
                break
            time.sleep(0.1)
        yield post, port
    finally:
        process.terminate()
        process.wait()


def llama(model, *options):
    command = ["llama-server", "--model", model, "--device", "none", "--ctx-size", 256, "--parallel", 1, *options]
    command += ["--threads", 1, "--fit", "off", "--no-warmup", "--offline", "--host", "127.0.0.1", "--port"]
    return server(lambda port: subprocess.Popen([*map(str, command), str(port)]), "/health")


def llama_logprobs(post, ours, **options):
    logprobs = []
    for place, token in enumerate(ours["tokens"]):
        prompt = ours["prompt_tokens"] + ours["tokens"][:place]
        # The draw is forced to a whole character, without which the server reports nothing. It reports before the bias.
        forced = {"temperature": 0, "logit_bias": [[ours["prompt_tokens"][1], 1000]]}
        answer = post("/completion", prompt=prompt, n_predict=1, n_probs=400, **forced, **options)
        likeliest = answer["completion_probabilities"][0]["top_logprobs"]
        logprobs.append(next((entry["logprob"] for entry in likeliest if entry["id"] == token), -torch.inf))
    return logprobs


def test_peft_and_merged(case):
    model = load(case.base)
    assert distance("the base", logits(model, case.ours), case.ours) > 2 * TOLERANCE["q8_0"]
    report = export(case.source, case.folder / "peft", format="peft")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*(missing|unexpected).*")
        model = PeftModel.from_pretrained(model, report["path"])
    keys = {key.replace(".default", "") for key in model.state_dict() if "lora_" in key}
    assert keys == set(load_file(case.folder / "peft/adapter_model.safetensors"))
    expected = logits(model, case.ours)
    assert distance("peft", expected, case.ours) < TOLERANCE["f32"]
    card = ModelCard.load(case.folder / "peft/README.md")
    assert (card.data.library_name, card.data.base_model) == ("peft", SMOL if case.base == SMOL else None)

    theirs = model.merge_and_unload().state_dict()
    for kind, dtype in [("f32", torch.float32), ("bf16", torch.bfloat16)]:
        report = export(case.source, case.folder / kind, format="merged", type=kind)
        merged, notes = AutoModelForCausalLM.from_pretrained(report["path"], dtype="auto", output_loading_info=True)
        assert (report["type"], merged.dtype) == (kind, dtype) and not any(notes.values())
        for key, value in merged.state_dict().items():
            torch.testing.assert_close(value, theirs[key].to(dtype))
        found = logits(load(report["path"]), case.ours)
        print(f"merged, {kind}: drift {report['drift']:.4f}, logits {(found - expected).abs().max():.5f} from PEFT's")
        assert distance(f"merged, {kind}", found, case.ours) < TOLERANCE[kind]
    messages = [{"role": "user", "content": PROMPT}]
    prompt = AutoTokenizer.from_pretrained(report["path"]).apply_chat_template(
        messages, add_generation_prompt=True, enable_thinking=False
    )
    # transformers swaps in Qwen's own word splitting for any qwen2 model.
    assert case.name.startswith("qwen2") or prompt["input_ids"] == case.ours["prompt_tokens"]


def test_gguf_lora(case):
    base = export(scaled(case.adapter, case.folder / "zero", 0), case.folder / "base.gguf", format="gguf", type="f32")
    lora = export(case.source, case.folder / "lora.gguf", format="gguf-lora")
    with llama(base["path"], "--lora", lora["path"]) as (post, _):
        assert distance("gguf-lora", llama_logprobs(post, case.ours), case.ours) < TOLERANCE["f32"]


@pytest.mark.parametrize("kind", ["bf16", "q8_0"])
def test_gguf(case, kind):
    report = export(case.source, case.folder / f"{kind}.gguf", format="gguf", type=kind)
    print(f"gguf, {kind}: drift {report['drift']:.4f}")
    assert report["type"] == kind
    assert ("ollama run" in report["usage"]) == (case.name not in ["demo", "qwen2, f16"])
    with llama(report["path"], "--reasoning", "off") as (post, _):
        assert distance(f"gguf, {kind}", llama_logprobs(post, case.ours), case.ours) < TOLERANCE[kind]
        for message in TEXTS if kind == "bf16" else []:
            prompt = post("/apply-template", messages=[{"role": "user", "content": message}])["prompt"]
            (ours,) = uopsd("sample", model=case.base, device="cpu", prompt=message, max_new_tokens=1)
            tokens = post("/tokenize", content=prompt, add_special=True)["tokens"]
            assert tokens == ours["prompt_tokens"]
            assert post("/detokenize", tokens=tokens)["content"] == prompt


@pytest.mark.parametrize("case", PUBLISHED, indirect=True)
def test_ollama(case):
    report = export(case.source, case.folder / "for ollama.gguf", format="gguf")

    def environment(port):
        home = {"HOME": str(case.folder), "OLLAMA_MODELS": str(case.folder / "models")}
        return os.environ | home | {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}

    def start(port):
        return subprocess.Popen(["ollama", "serve"], env=environment(port))

    tokenizer = AutoTokenizer.from_pretrained(case.base)
    with server(start, "/api/version") as (post, port):
        command = ["ollama", "create", "ours", "--file", report["modelfile"]]
        subprocess.run(command, env=environment(port), check=True)
        for roles in [["user"], ["system", "user", "assistant", "user"]]:
            messages = [{"role": role, "content": f"Turn {number}"} for number, role in enumerate(roles)]
            options = {"num_ctx": 256, "num_thread": 1, "temperature": 0, "num_predict": 1}
            request = {"model": "ours", "stream": False, "options": options}
            rendered = post("/api/chat", messages=messages, _debug_render_only=True, **request)
            assert rendered["_debug_info"]["rendered_template"] == tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        answer = post("/api/chat", messages=[{"role": "user", "content": PROMPT}], logprobs=True, **request)
        assert answer["prompt_eval_count"] == len(case.ours["prompt_tokens"])
        assert abs(answer["logprobs"][0]["logprob"] - case.ours["logprobs"][0]) < TOLERANCE["bf16"]


def test_the_drift_is_what_rounding_did_and_widens_the_type(tmp_path):
    base = random_model(tmp_path / "base", "llama", torch.bfloat16, hidden_size=96, intermediate_size=64)
    adapter = peft_adapter(base, tmp_path / "adapter", 0.002)
    before = load(base).state_dict()
    exact = PeftModel.from_pretrained(load(base), adapter).merge_and_unload().state_dict()
    keys = [key for key in exact if "_proj" in key]

    def drift_of(rounded):
        error = sum((rounded[key] - exact[key]).double().square().sum() for key in keys)
        return (error / sum((exact[key] - before[key]).double().square().sum() for key in keys)).sqrt().item()

    report = export(adapter, tmp_path / "narrow", format="merged", max_drift=9)
    assert report["type"] == "bf16" and report["drift"] > 0.5
    assert report["drift"] == pytest.approx(drift_of(load(report["path"]).state_dict()), rel=1e-3)

    report = export(adapter, tmp_path / "wide.gguf", format="gguf", type="q8_0")
    assert [tried["type"] for tried in report["rejected"]] == ["q8_0", "bf16"]
    assert {tensor.tensor_type.name for tensor in gguf.GGUFReader(report["path"]).tensors} == {"F32"}
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    theirs = {key: torch.tensor(gguf.dequantize(gguf.quantize(exact[key].numpy(), q8_0), q8_0)) for key in keys}
    assert report["rejected"][0]["drift"] == pytest.approx(drift_of(theirs), rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": r".*\.1\.self_attn\.[qv]_proj"},
        {"target_modules": ["o_proj", "down_proj"], "layers_to_transform": 0, "layers_pattern": "layers"},
        {"exclude_modules": ["layers.0.mlp.up_proj", "k_proj"], "use_rslora": True},
    ],
)
def test_a_peft_adapter_on_some_modules_in_bf16(tmp_path, options):
    base = random_model(tmp_path / "base", "qwen3", torch.bfloat16, head_dim=20)
    file = peft_adapter(base, tmp_path / "adapter", 1, **options) / "adapter_model.safetensors"
    save_file({key: value.bfloat16() for key, value in load_file(file).items()}, file)
    ours = sample(base, adapter=file.parent)
    assert distance("the base", logits(load(base), ours), ours) > 0.2
    for adapter in [file.parent, export(file.parent, tmp_path / "again", format="peft")["path"]]:
        assert distance("peft", logits(PeftModel.from_pretrained(load(base), adapter), ours), ours) < TOLERANCE["f32"]


def test_the_card_keeps_text_as_text(tmp_path):
    text = "`<img src=x> | [a](b) ``` *c*"
    problems = tmp_path / f"{text}.jsonl"
    problems.write_text('{"problem": "Ada has 5 stamps. How many now?", "answer": 5}\n')
    flags = {"device": "cpu", "steps": 1, "problems_per_step": 1, "max_new_tokens": 4, "problems": problems}
    base = random_model(tmp_path / f"base {text}", "qwen3", torch.bfloat16, head_dim=8)
    uopsd(
        "train",
        model=base,
        out=tmp_path / "run",
        eval_problems=problems,
        student_prompt=f"{{problem}}\n```\n{text}",
        **flags,
    )
    export(tmp_path / "run", tmp_path / text, format="peft", step=1)
    html = MarkdownIt().render(ModelCard.load(tmp_path / text / "README.md").text)
    assert html.count("&lt;img src=x&gt;") >= 6 and not any(tag in html for tag in ["<img", "<a ", "<em>"])
