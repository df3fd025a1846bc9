"""Measure `uopsd export` beside PEFT's merge_and_unload: peak memory and processor time, on Linux.

    python scripts/compare_merge.py CONFIG_FOLDER TOKENIZER_FOLDER [--layers N] [--uopsd PATH]

The model has the shape of the config.json in CONFIG_FOLDER, random bf16 weights, and an adapter of rank 16.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = """
import sys
from peft import PeftModel
from transformers import AutoModelForCausalLM
base = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="auto")
PeftModel.from_pretrained(base, sys.argv[2]).merge_and_unload().save_pretrained(sys.argv[3])
"""


def make_model(args: argparse.Namespace, folder: Path) -> None:
    """Runs in its own process, as a child's peak memory counts its parent's."""
    import peft
    import transformers

    config = transformers.AutoConfig.from_pretrained(args.config)
    config.num_hidden_layers = args.layers or config.num_hidden_layers
    config.layer_types = config.layer_types[: config.num_hidden_layers]
    model = transformers.AutoModelForCausalLM.from_config(config, dtype="bfloat16")
    model.save_pretrained(folder / "base")
    shutil.copytree(args.tokenizer, folder / "base", dirs_exist_ok=True, copy_function=shutil.copyfile)
    (folder / "base").chmod(0o755)
    options = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(model, options).save_pretrained(folder / "adapter")


def measure(name: str, command: list[str]) -> None:
    start, process = time.monotonic(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    seconds = f"{usage.ru_utime + usage.ru_stime:.1f} | {time.monotonic() - start:.1f}"
    print(f"| {name} | {usage.ru_maxrss / 1024:.0f} | {seconds} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("tokenizer")
    parser.add_argument("--layers", type=int, help="keep only this many layers")
    parser.add_argument("--uopsd", default="uopsd")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        maker = multiprocessing.Process(target=make_model, args=(args, Path(name)))
        maker.start()
        maker.join()
        base, adapter, out = (str(Path(name, part)) for part in ["base", "adapter", "out"])
        print(f"{sum(file.stat().st_size for file in Path(base).glob('*.safetensors')) / 1e9:.2f} GB of weights")
        print("| | Peak MiB | CPU seconds | Seconds |\n|---|---|---|---|")
        export = [args.uopsd, "export", adapter, "--model", base, "--out", f"{out}/export", "--format"]
        formats = ["peft", "gguf-lora", "merged", "gguf", "gguf --type q8_0"]
        commands = {f"`{words}`": export + words.split() for words in formats}
        for label, command in (commands | {"PEFT": [sys.executable, "-c", PEER, base, adapter, out]}).items():
            measure(label, command)
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
