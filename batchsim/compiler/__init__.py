"""From Python to machine code. `pipeline` names the stages, and docs/design.md follows one rule."""
