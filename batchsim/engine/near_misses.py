"""Which name someone meant, who misspelt it or wrote what another library calls it."""

import difflib
import functools
import itertools
from collections.abc import Iterable

# The keywords of `make` that no attribute stands for. tests/tasks/test_oversights.py checks them.
MAKES_OWN = (
    *("num_envs", "autoreset_mode", "frame_stack", "rescale_action", "num_threads", "copy"),
    *("exact", "render_mode", "state_dtype", "compiled"),
)
_ELSEWHERE = {
    "__init__": "init post_init __int__",
    "reset": "reset_env reset_model reset_state",
    "step": "step_env",
    "observe": "obs observation observations",
    "action_mask": (
        "mask masks action_masks legal_actions legal_moves legal_mask legal_action_mask "
        "valid_actions valid_moves valid_action_mask invalid_action_mask avail_actions "
        "available_actions allowed_actions"
    ),
    "next_agent": (
        "current_player current_agent next_player active_player active_agent agent_selection "
        "to_play whose_turn"
    ),
    "render": "render_frame",
    "observation_space": "obs_space observation_spaces single_observation_space observation_spec",
    "action_space": "act_space action_spaces single_action_space action_spec",
    "max_episode_steps": (
        "max_steps max_step max_num_steps max_timesteps max_cycles max_turns max_moves "
        "max_episode_length max_episode_len max_ep_len max_ep_length max_ep_steps max_path_length "
        "max_steps_in_episode max_steps_per_episode time_limit step_limit horizon "
        "episode_length episode_len episode_limit episode_steps"
    ),
    "agents": "num_agents n_agents num_players n_players agent_count possible_agents",
    "take_turns": "takes_turns turn_based",
    "render_fps": "fps frames_per_second",
    "kept": "keep kept_fields",
    "ppo_preset": "preset ppo_config ppo_defaults ppo_settings ppo_kwargs hyperparameters",
    "State": "States EnvState",
    "Params": "Parameters Parameter EnvParams Config Settings",
    "Tables": "Constants",
    "Options": "ResetOptions",
    "Info": "Infos",
    "num_envs": "n_envs",
    "num_threads": "n_threads",
    "autoreset_mode": "autoreset",
    "frame_stack": "frame_stacking num_stack n_stack stack_frames stacked_frames",
    "rescale_action": "rescale_actions",
}
# As close to a reserved name as a slip is, but with a meaning of their own.
_WORDS = {"preset", "rest", "resets", "steps", "steep", "observer", "observed", "reader", "gender"}
_WORDS |= {"sender", "stats", "estate", "stables", "potions", "invalidate", "numplanes", "compiler"}
_SIMILAR = 0.8  # The least similarity, as difflib measures it, of a loose match.


def meant_by(name: str, known: Iterable[str], loosely: bool = False) -> str | None:
    """The one of `known` that `name` stands for. `loosely` also accepts a name that is similar."""
    return _meant_by(name, tuple(known), loosely)


@functools.lru_cache(1024)  # A caller may set an attribute of its own on an env at each step.
def _meant_by(name: str, known: tuple[str, ...], loosely: bool) -> str | None:
    word = _plain(name)
    own = {_plain(each): each for each in known}
    spellings = {
        _plain(other): each for each in own.values() for other in _ELSEWHERE.get(each, "").split()
    } | own
    if found := spellings.get(word) or spellings.get(word.removeprefix("get")):
        return found
    if word in _WORDS:
        return None
    for spelling, each in own.items():
        if len(spelling) >= 4 and _is_slip(word, spelling):
            return each
    similar = difflib.get_close_matches(word, own, 1, _SIMILAR) if loosely else []
    return own[similar[0]] if similar else None


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _is_slip(word: str, right: str) -> bool:
    """Whether a letter is dropped, added or swapped with the next; or, in a long word, replaced."""
    shared = sum(itertools.takewhile(bool, map(str.__eq__, word, right)))
    a, b = word[shared:], right[shared:]
    is_replaced = len(right) >= 6 and a[1:] == b[1:] and a[:1].isalpha()
    return a[1:] == b or a == b[1:] or a[1::-1] + a[2:] == b or is_replaced
