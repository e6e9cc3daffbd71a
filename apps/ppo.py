"""Trains a policy of two million parameters with PPO, wholly on the CUDA device, to steer points to the origin."""

from __future__ import annotations

import math
import sys
from typing import Any

import torch
from torch import nn

WORLDS, HORIZON, STEPS = 128, 32, 65536
DISCOUNT, SMOOTHING, CLIP = 0.9, 0.95, 0.2


def network(outputs: int) -> Any:
    return nn.Sequential(nn.Linear(2, 1024), nn.Tanh(), nn.Linear(1024, 1024), nn.Tanh(), nn.Linear(1024, outputs))


def policy(actor: Any, places: Any) -> Any:
    return torch.distributions.Categorical(logits=actor(places))


def play(actor: Any, critic: Any) -> tuple[list[Any], float]:
    """One episode in each world: its places, actions, their log probabilities, advantages and returns."""
    moves = 0.1 * torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]], device="cuda")
    place = 2 * torch.randn(WORLDS, 2, device="cuda")
    steps = []
    for _ in range(HORIZON):
        choice = policy(actor, place)
        action = choice.sample()
        moved = place + moves[action]
        steps.append((place, action, choice.log_prob(action), 10 * (place.norm(dim=1) - moved.norm(dim=1))))
        place = moved
    places, actions, chances, rewards = (torch.stack(column) for column in zip(*steps))
    values = critic(torch.cat([places, place[None]])).squeeze(-1)
    advantages = rewards + DISCOUNT * values[1:] - values[:-1]
    for step in reversed(range(HORIZON - 1)):
        advantages[step] += DISCOUNT * SMOOTHING * advantages[step + 1]
    columns = [places, actions, chances, advantages, advantages + values[:-1]]
    return [column.flatten(0, 1) for column in columns], rewards.mean().item()


def main() -> int:
    torch.manual_seed(1)
    actor, critic = network(4).cuda(), network(1).cuda()
    parameters = [*actor.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=1e-4)
    print(f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, {sum(p.numel() for p in parameters)} parameters")
    rewards, finite = [], True
    for _ in range(STEPS // (WORLDS * HORIZON)):
        with torch.no_grad():
            episode, reward = play(actor, critic)
        for batch in torch.randperm(WORLDS * HORIZON, device="cuda").split(512):
            places, actions, chances, advantages, returns = (column[batch] for column in episode)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            ratio = (policy(actor, places).log_prob(actions) - chances).exp()
            gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            loss = 0.5 * nn.functional.mse_loss(critic(places).squeeze(-1), returns) - gain.mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 0.5)
            optimizer.step()
            finite &= math.isfinite(loss.item())
        rewards.append(reward)
    passed = finite and rewards[-1] > rewards[0] + 0.3
    print(f"{'ok' if passed else 'FAILED'} PPO: mean rewards {' '.join(f'{reward:.2f}' for reward in rewards)}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
