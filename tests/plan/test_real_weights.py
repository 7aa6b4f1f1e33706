"""timm's ResNet-18, which is downloaded. It needs `pip install huggingface_hub safetensors`, and CI leaves it out."""

import pytest
import torch

from tests.harness.plans import load_from, loaded_parts, named_by_both, pretrain, quiet_in_both, renamed, use_resnet

pytestmark = pytest.mark.slow


@pytest.fixture
def weights(project):
    hub, safetensors = pytest.importorskip('huggingface_hub'), pytest.importorskip('safetensors.torch')
    use_resnet(project, width=64)
    return safetensors.load_file(hub.hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors'))


def test_a_right_config_is_quiet(project, weights):
    pretrain(project, weights)
    project.set('model.backbone.frozen_stages', 1)
    assert loaded_parts(quiet_in_both(project)) == ['backbone']


def test_as_load_from(project, weights):
    load_from(project, weights)
    assert 'a backbone alone' in named_by_both(project, 'error', 'weights-not-loaded').origin


def test_with_a_prefix(project, weights):
    pretrain(project, renamed(weights, '', 'module.encoder.'))
    assert "start with 'module.encoder.'" in named_by_both(project, 'error', 'weights-not-loaded').origin


def test_under_a_frozen_deep_stem(project, weights):
    use_resnet(project, 'ResNetV1c', width=64)
    pretrain(project, weights)
    project.set('model.backbone.frozen_stages', 1)
    assert 'the file is of a ResNet' in named_by_both(project, 'warning', 'frozen-random-layers').origin


def test_in_a_deeper_network(project, weights):
    use_resnet(project, depth=34, width=64)
    torch.save(weights, 'weights.pth')
    project.set('model.pretrained', 'weights.pth')
    assert 'another architecture' in named_by_both(project, 'warning', 'weights-not-loaded').origin
