"""Each method's loss and gradient against its definition in plain PyTorch, and what a run records against its readers."""

import json
import tomllib

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_parity import ROOT, SHADERS, uopsd
from transformers import AutoModelForCausalLM, AutoTokenizer

ASSETS = ROOT / "assets/demo"
DEMO = [
    f"--model={ASSETS / 'model'}",
    f"--problems={ASSETS / 'train.jsonl'}",
    "--student-prompt={problem}",
    "--teacher-prompt={problem}\nReference: {solution}",
    "--max-new-tokens=64",
    "--lr=1e-3",
]
VARIANTS = [
    {"method": "opsd", "targets": 2},
    {"method": "sft"},
    {"method": "grpo", "loss_temperature": 1.3},
    {"method": "ttrl"},
    {"reference": "answer", "beta": 1},
    {"reference": "other-problem", "beta": 0.3, "clip": 0.02, "targets": 2},
    {"reference": "shortest", "loss_top_k": 5, "loss_temperature": 1.3},
    {"reference": "random", "loss_top_k": 9, "beta": 1, "clip": 0.02},
]


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def divergence(teacher, student, beta, top_k, clip):
    if top_k:
        kept = teacher.topk(top_k).indices
        teacher, student = teacher.gather(1, kept).log_softmax(-1), student.gather(1, kept).log_softmax(-1)
    p, q = teacher.exp(), student.exp()
    mixture = (beta * p + (1 - beta) * q).log()
    between = beta * p * (teacher - mixture) + (1 - beta) * q * (student - mixture)
    terms = {0: p * (teacher - student), 1: q * (student - teacher)}.get(beta, between)
    return (terms.clamp(max=clip) if clip else terms).sum(-1)


class Replay:
    """Step 2 of a run, from its first checkpoint."""

    def __init__(self, run):
        self.settings = tomllib.loads((run / "config.toml").read_text())
        self.tokenizer = AutoTokenizer.from_pretrained(ASSETS / "model")
        base = AutoModelForCausalLM.from_pretrained(ASSETS / "model", dtype=torch.float32)
        self.model = PeftModel.from_pretrained(base, run / "checkpoints/step-000001", is_trainable=True)
        self.votes = read_lines(run / "votes/step-000002.jsonl")
        self.solutions = {row["problem"]: row["solution"] for row in read_lines(ASSETS / "train.jsonl")}
        self.kls, self.entropies = [], []

    def logs(self, message, tokens, temperature):
        chat = [{"role": "user", "content": message}]
        prompt = self.tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
        logits = self.model(torch.tensor([prompt + tokens[:-1]])).logits[0, -len(tokens) :]
        return (logits.double() / temperature).log_softmax(-1)

    def surprise(self, vote, tokens, temperature):
        return -self.logs(vote["problem"], tokens, temperature)[range(len(tokens)), tokens].mean()

    def reference(self, vote):
        if self.settings["method"] == "opsd":
            return self.solutions[vote["problem"]]
        if self.settings["reference"] == "answer":
            return f"\\boxed{{{vote['majority']}}}"
        if self.settings["reference"] == "other-problem":
            others = [other for other in self.votes if other is not vote]
            winners = [r["text"] for other in others for r in other["rollouts"] if r["answer"] == other["majority"]]
            assert vote["reference_text"] in winners
            return vote["reference_text"]
        return vote["rollouts"][vote["reference"]]["text"]

    def distil(self, vote, correction):
        rollout, temperature = vote["rollouts"][correction["rollout"]], self.settings["loss_temperature"]
        with torch.no_grad(), self.model.disable_adapter():
            teacher = self.logs(f"{vote['problem']}\nReference: {self.reference(vote)}", rollout["tokens"], temperature)
        student = self.logs(vote["problem"], rollout["tokens"], temperature)

        kl, likeliest = divergence(teacher, student.detach(), 0, 0, 0), teacher.exp().topk(3)
        assert "".join(correction["pieces"]) == rollout["text"]
        assert correction["kl"] == pytest.approx(kl.tolist(), rel=0.03, abs=5e-3)
        shares = [share for top in correction["teacher"] for _, share in top]
        assert shares == pytest.approx(likeliest.values.flatten().tolist(), abs=0.01)
        for top, ids, (first, second, _) in zip(correction["teacher"], likeliest.indices, likeliest.values):
            assert first - second < 0.02 or top[0][0] == self.tokenizer.decode(ids[0])
        self.kls.append(kl.mean().item() / len(vote["targets"]))
        self.entropies.append(-(student.exp() * student).sum(-1).mean().item() / len(vote["targets"]))
        return divergence(teacher, student, *(self.settings[key] for key in ["beta", "loss_top_k", "clip"])).mean()

    def policy(self, vote):
        gold = vote["gold" if self.settings["method"] == "grpo" else "majority"]
        rewards = torch.tensor([float(gold is not None and r["answer"] == gold) for r in vote["rollouts"]])
        advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-4)
        surprises = [self.surprise(vote, r["tokens"], self.settings["loss_temperature"]) for r in vote["rollouts"]]
        return (advantages * torch.stack(surprises)).mean()

    def loss(self):
        if self.settings["method"] == "sft":
            tokens = lambda vote: self.tokenizer(self.solutions[vote["problem"]] + "<|im_end|>").input_ids
            losses = [self.surprise(vote, tokens(vote), 1) for vote in self.votes]
        elif self.settings["method"] in ["grpo", "ttrl"]:
            losses = [self.policy(vote) for vote in self.votes]
        else:
            trained = [vote for vote in self.votes if vote["outcome"] == "trained"]
            losses = [sum(self.distil(v, c) for c in v["corrections"]) / len(v["targets"]) for v in trained]
        return sum(losses) / len(losses), len(losses)


@pytest.mark.parametrize("device", ["cpu", SHADERS])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_loss_and_gradient_match_the_definition(tmp_path, variant, device):
    run = tmp_path / "run"
    flags = {"steps": 2, "problems_per_step": 5, "checkpoint_every": 1, "max_grad_norm": 1e9} | variant
    uopsd("train", *DEMO, out=run, device=device, **flags)
    replay, logged = Replay(run), read_lines(run / "metrics.jsonl")[1]
    loss, problems = replay.loss()
    loss.backward()
    assert logged["loss"] == pytest.approx(loss.item(), rel=0.01, abs=2e-4)
    if replay.kls:
        expected = [sum(replay.kls) / problems, sum(replay.entropies) / problems]
        assert [logged["kl"], logged["entropy"]] == pytest.approx(expected, rel=0.01)

    # AdamW's first moment holds the gradient: m₂ = 0.9·m₁ + 0.1·g.
    before, after = (load_file(run / f"checkpoints/step-00000{step}/trainer_state.safetensors") for step in [1, 2])
    factors = {
        f"moment_1.{name.replace('.default', '')}": p for name, p in replay.model.named_parameters() if p.requires_grad
    }
    ours = torch.cat([(10 * after[key] - 9 * before[key]).flatten() for key in factors])
    theirs = torch.cat([factor.grad.flatten() for factor in factors.values()])
    assert (ours - theirs).norm() < 0.02 * theirs.norm()


def test_tensorboard_reads_every_step_once_after_a_resume(tmp_path):
    run = tmp_path / "run"
    uopsd("train", *DEMO, out=run, device="cpu", steps=2, problems_per_step=4, holdout=4)
    uopsd("resume", run, steps=3)
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    for tag, log, field in [
        ("train/loss", "metrics", "loss"),
        ("train/looping", "metrics", "looping"),
        ("eval/train.jsonl (held out)/avg", "evals", "avg"),
    ]:
        expected = [(row["step"], pytest.approx(row[field])) for row in read_lines(run / f"{log}.jsonl")]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected
