"""Which entries share one measurement of latency and memory."""

from bench.study.costs import cost_key


def test_a_network_is_timed_once_whether_or_not_it_is_pretrained(toy):
    with toy.context(models="resnet34_unet,resnet34_unet_pretrained,unet_small") as context:
        scratch, pretrained, other = (cost_key(entry, context.settings.recipe) for entry in context.entries.values())
    assert scratch == pretrained != other
