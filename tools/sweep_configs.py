"""Check every config that the installed mmseg ships, without data, and list those with errors.

For mmseg 1.2.2 and 0.30.0 the exit status says whether that list is exactly the known faulty configs.
"""

from __future__ import annotations

import collections
import fnmatch
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import mmseg

from mmseg_guard import check_config

KNOWN_FAULTY = {
    '0.30.0': {},
    '1.2.2': {
        'san/san-vit-*_voc12aug-640x640.py': 'num-classes-mismatch',
        'san/san-vit-*_pascal_context-640x640.py': 'class-weight-length',
        'cgnet/*': 'class-weight-with-ignore',
        'pidnet/*': 'class-weight-with-ignore',
        'upernet/upernet_r18_4xb4-*': 'pad-size-missing',
        'bisenetv2/bisenetv2_fcn_4xb4-ohem-160k_cityscapes-1024x1024.py': 'pad-size-missing',
    },
}


def main() -> int:
    root = Path(mmseg.__file__).parent / '.mim' / 'configs'
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob('*.py') if '_base_' not in path.parts)
    errors, others = {}, collections.Counter()
    for name in names:
        report = check_config(root / name, data=False)
        others.update(f'warning {finding.code}' for finding in report.findings if finding not in report.errors)
        others.update(f'skipped {line[:150]}' for line in report.skipped)
        if report.errors:
            errors[name] = sorted({finding.code for finding in report.errors})
            print(f'{name}: {", ".join(errors[name])}', flush=True)
    for line, number in others.most_common():
        print(f'{number:5} x {line}')
    print(f'mmseg {mmseg.__version__}: {len(errors)} of {len(names)} configs have errors')
    known = KNOWN_FAULTY.get(mmseg.__version__)
    if known is None:
        return 0
    expected = {name: [code] for pattern, code in known.items() for name in fnmatch.filter(names, pattern)}
    print('exactly the known faulty configs' if errors == expected else f'expected instead: {expected}')
    return int(errors != expected)


if __name__ == '__main__':
    sys.exit(main())
