import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
VERSION = re.findall(r"__version__ = '(.+)'", (ROOT / 'mmseg_guard' / 'version.py').read_text(encoding='utf-8'))[0]

setup(
    name='mmseg_guard',
    version=VERSION,
    description='Halts an MMSegmentation run on a bad label, and says which file, which value, why, and how to fix it',
    long_description=(ROOT / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.7',
    # The example configs ship inside the package, where the demo finds them.
    packages=find_packages(include=['mmseg_guard*']) + ['mmseg_guard.configs', 'mmseg_guard.configs._base_'],
    package_dir={'mmseg_guard.configs': 'configs'},
    package_data={
        'mmseg_guard': ['py.typed'],
        'mmseg_guard.openmmlab.read': ['released_functions.txt'],
        'mmseg_guard.render.html': ['templates/*'],
    },
    zip_safe=False,
    # torch, mmcv, mmseg and OpenCV are never required: pip must not replace a user's build.
    install_requires=[
        'numpy>=1.16',
        'Pillow>=7.0',
        'click>=7.0',
        'rich>=10.0',
        'Jinja2>=2.10',
        'platformdirs>=2.0',
        'wrapt>=1.14',
        'PyYAML>=3.13',
        'landlock>=1.0.0.dev4,<2; sys_platform == "linux"',
        'mslex>=1.1; sys_platform == "win32"',
        # Later releases ask for a later numpy, and pip would upgrade the user's to satisfy them.
        'tifffile>=2019.7.26,<2026.4; python_version < "3.13"',
        'tifffile>=2019.7.26,<2027; python_version >= "3.13"',
    ],
    extras_require={
        'torch': ['torch'],
        'mmseg': ['mmsegmentation>=1.0', 'mmcv>=2.0,<2.2', 'ftfy', 'regex'],
        'mmseg0': ['mmsegmentation<1', 'mmcv-full'],
        'onedl': ['onedl-mmsegmentation', 'onedl-mmcv', 'onedl-mmengine'],
        'opencv': ['opencv-python-headless'],
        'coco': ['pycocotools'],
        'test': ['pytest>=7', 'mslex', 'pycocotools'],
    },
    entry_points={'console_scripts': ['mmseg-guard = mmseg_guard.cli:main']},
    classifiers=[
        'Programming Language :: Python :: 3',
        'Topic :: Scientific/Engineering :: Image Recognition',
        'Typing :: Typed',
    ],
)
