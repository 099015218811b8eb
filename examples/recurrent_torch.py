"""PPO with a convolutional and recurrent PyTorch policy, on MiniGrid's partial view."""

import torch
from torch import nn
from torch.distributions import Categorical

import batchsim

TASK, LANES, STEPS, UPDATES = "MiniGrid-DoorKey-5x5-v0", 128, 16, 80
EPOCHS, MINIBATCHES, CLIP, MEMORY = 3, 4, 0.2, 64


class Agent(nn.Module):
    def __init__(self, actions):
        super().__init__()
        self.eye = nn.Sequential(
            *(nn.Conv2d(14, 16, 2), nn.ReLU(), nn.Conv2d(16, 16, 2, stride=2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(16 * 3 * 3, MEMORY), nn.LayerNorm(MEMORY), nn.ReLU()),
        )
        self.cell = nn.GRUCell(MEMORY, MEMORY)
        self.actor, self.critic = nn.Linear(MEMORY, actions), nn.Linear(MEMORY, 1)
        for weights in (*self.actor.parameters(), *self.critic.parameters()):
            nn.init.zeros_(weights)  # Else the critic's noise would drown the first rare rewards.
        self.memory = torch.zeros(LANES, MEMORY)

    def see(self, images):
        """uint8 (..., 7, 7, 3) -> (..., MEMORY). A cell has one of 11 kinds and 3 states."""
        cells = images.flatten(0, -4)
        kinds, states = cells[..., :1] == torch.arange(11), cells[..., 2:] == torch.arange(3)
        planes = torch.cat([kinds, states], -1).permute(0, 3, 1, 2).float()
        return self.eye(planes).unflatten(0, images.shape[:-3])

    def remember(self, sight, memory, first):
        return self.cell(sight, memory * ~first[:, None])

    def forward(self, observations, first):
        """`collect` passes `first`, and keeps the extras."""
        before = self.memory
        self.memory = self.remember(self.see(observations["image"]), before, first)
        choice = Categorical(logits=self.actor(self.memory))
        actions = choice.sample()
        extras = {"log_probs": choice.log_prob(actions), "before": before, "after": self.memory}
        return actions, extras


def learn(agent, optimiser, rollout):
    images, first = torch.tensor(rollout.observations["image"]), torch.tensor(rollout.first)
    extras = {name: torch.tensor(rows) for name, rows in rollout.extras.items()}
    with torch.no_grad():  # A next observation is seen with the memory that its step left.
        sights = agent.see(torch.tensor(rollout.next_observations["image"]))
        later = agent.cell(sights.flatten(0, 1), extras["after"].flatten(0, 1))
        values = agent.critic(extras["after"]), agent.critic(later).view(STEPS, LANES)
    advantages, returns = (torch.tensor(each).float() for each in rollout.gae(*values, 0.97))
    # Many early rollouts hold no reward. A smaller floor would blow up their noise.
    advantages = (advantages - advantages.mean()) / (advantages.std() + 0.1)
    actions = torch.tensor(rollout.actions)

    for _ in range(EPOCHS):
        for lanes in torch.randperm(LANES).chunk(MINIBATCHES):  # Whole lanes, replayed in order.
            memories = [extras["before"][0, lanes]]
            for sight, starts in zip(agent.see(images[:, lanes]), first[:, lanes], strict=True):
                memories.append(agent.remember(sight, memories[-1], starts))
            memory = torch.stack(memories[1:])
            choice = Categorical(logits=agent.actor(memory))
            ratio = (choice.log_prob(actions[:, lanes]) - extras["log_probs"][:, lanes]).exp()
            gains = torch.stack([ratio, ratio.clamp(1 - CLIP, 1 + CLIP)]) * advantages[:, lanes]
            error = agent.critic(memory)[..., 0] - returns[:, lanes]
            optimiser.zero_grad()
            (error.square() - gains.amin(0) - 0.01 * choice.entropy()).mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimiser.step()


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    # In same-step mode every row is a transition, so none has to be left out of the loss.
    env = batchsim.make(TASK, LANES, autoreset_mode="same_step")
    agent = Agent(env.single_action_space.n)
    optimiser = torch.optim.Adam(agent.parameters(), lr=1e-3)
    print(f"untrained: {batchsim.evaluate(agent, env, LANES, seed=1).returns.mean():.2f}")

    env.reset(seed=batchsim.derive_seeds(0, LANES))
    rollout = None
    for update in range(1, UPDATES + 1):
        rollout = batchsim.collect(env, agent, STEPS, out=rollout)
        learn(agent, optimiser, rollout)
        if update % 10 == 0:
            print(f"{update * STEPS * LANES:,} steps, mean reward {rollout.rewards.mean():.4f}")
    print(f"mean return: {batchsim.evaluate(agent, env, LANES, seed=1).returns.mean():.2f}")


if __name__ == "__main__":
    main()
