"""`HFModel`'s part of `_pickles`."""

HOMES = {
    "training.hf_model": "HFModel default_groups",
    "v2.learners": "AdaptLearner CheckHFModel NoActivations make_optimizer",
}
RELEASED = {
    "adapters.models": "HFModel",
    "hf_model": "HFModel default_groups",
    "v2.learners": "AdaptLearner CheckHFModel NoActivations make_optimizer",
}
