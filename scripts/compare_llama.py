"""Time uopsd and llama.cpp's Vulkan backend on the same device and model, one after the other.

    python scripts/compare_llama.py [--model HuggingFaceTB/SmolLM2-135M-Instruct] [--uopsd PATH] [--llama-bin DIR]

The model must have the Llama layout. llama.cpp gets its weights in f16 and no adapter, and for each figure the best
of several settings; uopsd runs its defaults with a rank-16 adapter on.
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

BATCHES = [1, 8, 32]


def write_gguf(model_name: str, path: Path) -> None:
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
        values = weight.detach().half() if weight.ndim == 2 else weight.detach().float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]) or name, values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_llama(args: argparse.Namespace, model: Path) -> dict[str, float]:
    best: dict[str, float] = {}
    for flash, cooperative in itertools.product(args.flash_attention, args.cooperative):
        environment = os.environ | {"GGML_VK_VISIBLE_DEVICES": str(args.index)}
        if cooperative == "off":
            environment |= {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
        # Every batch size runs twice, and the first run warms it up.
        options = {"-m": model, "-dev": "Vulkan0", "-ngl": 99, "-fa": flash, "-c": 4096, "-npp": args.prompt_tokens}
        options |= {"-ntg": args.new_tokens, "-npl": ",".join(f"{batch},{batch}" for batch in BATCHES)}
        command = [str(Path(args.llama_bin, "llama-batched-bench")), "-pps", "-kvu", "--output-format", "jsonl"]
        command += [str(part) for option in options.items() for part in option]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for row in map(json.loads, re.findall(r'\{"n_kv_max.*\}', done.stdout + done.stderr)):
            for name, rate in [("prefill", row["speed_pp"]), (f"decode, batch {row['pl']}", row["speed_tg"])]:
                best[name] = max(best.get(name, 0.0), rate)
    return best


def time_uopsd(args: argparse.Namespace) -> dict[str, float]:
    best: dict[str, float] = {}
    for batch in BATCHES:
        options = {"model": args.model, "device": f"vulkan:{args.index}", "batch": batch, "update-targets": 0}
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
    parser.add_argument("--index", type=int, default=0, help="which Vulkan device")
    parser.add_argument("--prompt-tokens", type=int, default=64)
    parser.add_argument("--new-tokens", type=int, default=16)
    parser.add_argument("--flash-attention", nargs="+", default=["on", "off"])
    parser.add_argument("--cooperative", nargs="+", default=["on", "off"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(args.model, Path(folder, "model.gguf"))
        theirs = time_llama(args, Path(folder, "model.gguf"))
    print("| tokens/s | uopsd | llama.cpp | ratio |\n|---|---|---|---|")
    for name, rate in time_uopsd(args).items():
        print(f"| {name} | {rate:.1f} | {theirs[name]:.1f} | {rate / theirs[name]:.1f}× |")


if __name__ == "__main__":
    main()
