"""Time uopsd and llama.cpp on the same device and model, one after the other.

    python scripts/compare_llama.py [--device cpu] [--weights int8] [--uopsd PATH] [--llama-bin DIR]

The model must have the Llama layout. llama.cpp gets no adapter, and for each figure the best of several settings;
uopsd runs its defaults with a rank-16 adapter on. For the CPU, build llama.cpp for the processor: conda-forge's has
no AVX.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM


def write_gguf(model_name: str, kind: gguf.GGMLQuantizationType, path: Path) -> None:
    """For timing only: it has no tokenizer, and its query and key rows are not in GGUF's order."""
    model = AutoModelForCausalLM.from_pretrained(model_name)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        stored = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(weight.detach().float().numpy(), stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]) or name, values, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_llama(args: argparse.Namespace, model: Path) -> dict[str, float]:
    best: dict[str, float] = {}
    is_cpu = args.device == "cpu"
    for flash, cooperative in itertools.product(args.flash_attention, ["on"] if is_cpu else args.cooperative):
        environment = os.environ | {"GGML_VK_VISIBLE_DEVICES": args.device.partition(":")[2]}
        if cooperative == "off":
            environment |= {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
        # Every batch size runs twice, and the first run warms it up.
        options = {"-m": model, "-dev": "none" if is_cpu else "Vulkan0", "-ngl": 99, "-fa": flash}
        options |= {"-c": 4096 + max(args.batches) * args.new_tokens, "-npp": args.prompt_tokens}
        options |= {"-ntg": args.new_tokens, "-npl": ",".join(f"{batch},{batch}" for batch in args.batches)}
        command = [str(Path(args.llama_bin, "llama-batched-bench")), "-pps", "-kvu", "--output-format", "jsonl"]
        command += [str(part) for option in options.items() for part in option]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for row in map(json.loads, re.findall(r'\{"n_kv_max.*\}', done.stdout + done.stderr)):
            for name, rate in [("prefill", row["speed_pp"]), (f"decode, batch {row['pl']}", row["speed_tg"])]:
                best[name] = max(best.get(name, 0.0), rate)
    return best


def time_uopsd(args: argparse.Namespace) -> dict[str, float]:
    best: dict[str, float] = {}
    for batch in args.batches:
        options = {"model": args.model, "device": args.device, "weights": args.weights, "batch": batch}
        options |= {"update-targets": 0}
        options |= {"prompt-tokens": args.prompt_tokens, "new-tokens": args.new_tokens}
        command = [args.uopsd, "bench", "--json", *(f"--{name}={value}" for name, value in options.items())]
        row = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        best["prefill"] = max(best.get("prefill", 0.0), row["prefill_tokens_per_second"])
        best[f"decode, batch {batch}"] = row["decode_tokens_per_second"]
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--uopsd", default="uopsd")
    parser.add_argument("--llama-bin", default="", help="the folder of llama-batched-bench, if not on the PATH")
    parser.add_argument("--device", default="vulkan:0", help="vulkan:N or cpu")
    parser.add_argument("--weights", default="bf16", choices=["bf16", "int8"])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--prompt-tokens", type=int, default=64)
    parser.add_argument("--new-tokens", type=int, default=16)
    parser.add_argument("--flash-attention", nargs="+", default=["on", "off"])
    parser.add_argument("--cooperative", nargs="+", default=["on", "off"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Its Vulkan backend is made for f16.
        kind = "Q8_0" if args.weights == "int8" else "BF16" if args.device == "cpu" else "F16"
        write_gguf(args.model, gguf.GGMLQuantizationType[kind], Path(folder, "model.gguf"))
        theirs = time_llama(args, Path(folder, "model.gguf"))
    print("| tokens/s | uopsd | llama.cpp | ratio |\n|---|---|---|---|")
    for name, rate in time_uopsd(args).items():
        print(f"| {name} | {rate:.1f} | {theirs[name]:.1f} | {rate / theirs[name]:.2f}× |")


if __name__ == "__main__":
    main()
