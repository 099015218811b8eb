"""PPO on CartPole with your own PyTorch network: batchsim collects, and finds the advantages."""

import torch
from torch import nn
from torch.distributions import Categorical

import batchsim

LANES, STEPS, UPDATES, EPOCHS, MINIBATCH, CLIP = 128, 32, 20, 4, 512, 0.2


def network(outputs):
    layers = nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, outputs)
    return nn.Sequential(*layers)


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = network(2), network(1)

    def forward(self, observations):
        choice = Categorical(logits=self.actor(observations))
        actions = choice.sample()
        return actions, {"log_probs": choice.log_prob(actions)}

    def values(self, observations):
        return 10 * self.critic(torch.as_tensor(observations))[..., 0]  # Returns run to about 50.

    def greedy(self, observations):
        return self.actor(torch.as_tensor(observations)).argmax(dim=1)


def learn(agent, optimiser, rollout):
    values = agent.values(rollout.observations), agent.values(rollout.next_observations)
    advantages, returns = rollout.gae(*values, gamma=0.98, lam=0.9)

    # A row that only resets its lane is no transition, so it is left out.
    columns = (
        rollout.observations,
        rollout.actions,
        rollout.extras["log_probs"],
        advantages,
        returns,
    )
    observations, actions, old, advantages, returns = (
        torch.as_tensor(column[rollout.valid], dtype=torch.float32) for column in columns
    )
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    for _ in range(EPOCHS):
        for rows in torch.randperm(len(actions)).chunk(len(actions) // MINIBATCH):
            choice = Categorical(logits=agent.actor(observations[rows]))
            ratio = (choice.log_prob(actions[rows]) - old[rows]).exp()
            gains = ratio * advantages[rows], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[rows]
            error = (agent.values(observations[rows]) - returns[rows]) / 10
            optimiser.zero_grad()
            (error.square().mean() - torch.min(*gains).mean()).backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimiser.step()


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The network is too small to share out.
    agent = Agent()
    optimiser = torch.optim.Adam(agent.parameters(), lr=3e-3)
    env = batchsim.make("CartPole-v1", LANES)
    env.reset(seed=batchsim.derive_seeds(0, LANES))

    rollout = None
    for _ in range(UPDATES):
        rollout = batchsim.collect(env, agent, STEPS, out=rollout)
        learn(agent, optimiser, rollout)

    result = batchsim.evaluate(agent.greedy, env, LANES, seed=1)
    print(f"mean return: {result.returns.mean():.1f}")


if __name__ == "__main__":
    main()
