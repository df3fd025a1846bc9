"""Time one step of uopsd and of uopsd_torch.py's sampler and update on the same shapes, one after the other.

    python scripts/compare_torch.py --model MODEL --device cpu --dtype float32 [--batch 64] [--new-tokens 1024]

MODEL is a folder, a Hugging Face id, or random:Qwen3-0.6B and its like, which need no download. Both sides decode
--batch rows of one prompt to full length with a rank-16 adapter on, and then train on one target for every 8 rows.
"""

import argparse
import json
import subprocess
import time

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, PreTrainedModel, Qwen3Config
from uopsd_torch import PROJECTIONS, completion_logits, forward_kl

# Layers, hidden, intermediate, query heads and whether the head is tied.
QWEN3_SIZES = {
    "Qwen3-0.6B": (28, 1024, 3072, 16, True),
    "Qwen3-1.7B": (28, 2048, 6144, 16, True),
    "Qwen3-4B": (36, 2560, 9728, 32, True),
    "Qwen3-8B": (36, 4096, 12288, 32, False),
}


def load(name: str, dtype: torch.dtype) -> PreTrainedModel:
    if not name.startswith("random:"):
        return AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    layers, hidden, intermediate, heads, tied = QWEN3_SIZES[name.removeprefix("random:")]
    config = Qwen3Config(
        num_hidden_layers=layers,
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_attention_heads=heads,
        num_key_value_heads=8,
        head_dim=128,
        vocab_size=151936,
        tie_word_embeddings=tied,
    )
    return AutoModelForCausalLM.from_config(config, dtype=dtype)


class TorchStep:
    """What uopsd_torch.py's `sample` and `Learner.update` ask of transformers and PEFT, on token ids."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.device = args, torch.device("cpu" if args.device == "cpu" else "cuda")
        with self.device:
            base = load(args.model, getattr(torch, args.dtype))
        base.generation_config.eos_token_id = None
        self.vocabulary = base.config.vocab_size
        self.model = get_peft_model(base, LoraConfig(r=16, lora_alpha=32, target_modules=PROJECTIONS))
        self.factors = [factor for factor in self.model.parameters() if factor.requires_grad]
        self.optimiser = torch.optim.AdamW(self.factors, lr=2e-5, weight_decay=0.0)

    def tokens(self, count: int) -> list[int]:
        return torch.randint(self.vocabulary, [count]).tolist()

    def clock(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def sample(self, new_tokens: int) -> float:
        prompt, started = torch.tensor([self.tokens(self.args.prompt_tokens)], device=self.device), self.clock()
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.args.dtype == "bfloat16"):
            self.model.generate(
                input_ids=prompt,
                attention_mask=torch.ones_like(prompt),
                do_sample=True,
                temperature=1.1,
                top_p=0.95,
                top_k=20,
                num_return_sequences=self.args.batch,
                max_new_tokens=new_tokens,
            )
        return self.clock() - started

    def update(self, targets: int, new_tokens: int) -> float:
        prompt, started = self.tokens(self.args.prompt_tokens), self.clock()
        for _ in range(targets):
            target = self.tokens(new_tokens)
            with torch.no_grad():
                teacher = completion_logits(self.model, prompt + self.tokens(new_tokens), target)
            student = completion_logits(self.model, prompt, target)
            (forward_kl(student, teacher, 1.1, 0.0).mean() / targets).backward()
        torch.nn.utils.clip_grad_norm_(self.factors, 0.1)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return self.clock() - started


def time_uopsd(args: argparse.Namespace, device: str) -> tuple[float, float]:
    options = {"model": args.model, "device": device, "weights": args.weights, "batch": args.batch}
    options |= {"prompt-tokens": args.prompt_tokens, "new-tokens": args.new_tokens}
    command = [args.uopsd, "bench", "--json", *(f"--{name}={value}" for name, value in options.items())]
    row = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    update = row["update_targets"] * args.new_tokens / row["update_tokens_per_second"]
    return row["step_seconds"] - update, update


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--device", required=True, help="uopsd's; PyTorch takes the CPU with cpu, and otherwise CUDA")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"], help="PyTorch's")
    parser.add_argument("--weights", default="bf16", choices=["bf16", "int8"], help="uopsd's")
    parser.add_argument("--uopsd", default="uopsd")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--prompt-tokens", type=int, default=64)
    parser.add_argument("--new-tokens", type=int, default=1024)
    args = parser.parse_args()

    ours, step = time_uopsd(args, args.device), TorchStep(args)
    step.sample(2)
    step.update(1, 8)
    theirs = step.sample(args.new_tokens), step.update(-(-args.batch // 8), args.new_tokens)
    print(f"| {args.model}, seconds | uopsd on {args.device} | PyTorch in {args.dtype} | ratio |\n|---|---|---|---|")
    for name, mine, other in zip(["sample", "update", "step"], [*ours, sum(ours)], [*theirs, sum(theirs)], strict=True):
        print(f"| {name} | {mine:.1f} | {other:.1f} | {other / mine:.2f}× |")


if __name__ == "__main__":
    main()
