"""Telling built-in code from custom code, without running either.

Code is built in if it comes from torch or an OpenMMLab package, and nobody has edited it. mmseg is the package that
people edit, so its functions are compared with the fingerprints of its releases.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import os
import re
import sys
from types import CodeType, FunctionType, MethodType
from typing import Any, Collection, Iterator

_PACKAGES = ('mmseg', 'mmcv', 'mmengine', 'mmdet', 'torch', 'mmseg_guard')
# Their classes are bases of any dataset or transform.
_PYTHONS_OWN = ('builtins', 'abc', 'typing', 'collections')
# tools/fingerprint_releases.py writes it: the versions on its first line, and then the fingerprints.
FINGERPRINTS_FILE = os.path.join(os.path.dirname(__file__), 'released_functions.txt')
_NOT_CODE = re.compile(r'""".*?"""|#[^\n]*|\s+', re.DOTALL)
_DIGITS_KEPT = 6


def fingerprint(source: str) -> str:
    """Of one function. Comments, docstrings and layout do not count."""
    code = _NOT_CODE.sub('', source)
    return hashlib.sha256(code.encode('utf-8')).hexdigest()[:_DIGITS_KEPT]


@functools.lru_cache(maxsize=None)
def _released_fingerprints(version: str) -> frozenset[str]:
    """Empty for a version that we do not know."""
    with open(FINGERPRINTS_FILE, encoding='ascii') as stream:
        versions = stream.readline().split()
        return frozenset(stream.read().split() if version in versions else ())


def _package_of(function: FunctionType) -> str:
    """By where it was defined, since ``functools.wraps`` copies ``__module__``."""
    return str(function.__globals__.get('__name__')).partition('.')[0]


# The key is no function, since one of our wrappers would keep its whole run alive. Equal code may lie in two files.
@functools.lru_cache(maxsize=None)
def _source_of(code: CodeType, file_name: str) -> str:
    try:
        return inspect.getsource(code)
    except OSError:
        return ''


def _mmseg_source(function: FunctionType) -> str:
    """Empty for any other function, and where the source cannot be read."""
    code = function.__code__
    if _package_of(function) != 'mmseg' or code.co_name == '<lambda>':
        return ''
    return _source_of(code, code.co_filename)


def _was_edited(function: FunctionType) -> bool:
    source = _mmseg_source(function)
    if not source:
        return False
    released = _released_fingerprints(getattr(sys.modules.get('mmseg'), '__version__', ''))
    return bool(released) and fingerprint(source) not in released


def _functions_in(member: Any) -> Iterator[FunctionType]:
    """The function behind a method or a property, and those that it decorates."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, (staticmethod, classmethod, MethodType)):
        member = member.__func__
    while isinstance(member, FunctionType):
        yield member
        member = vars(member).get('__wrapped__')


def _helpers_of(function: FunctionType) -> Iterator[FunctionType]:
    """The functions of its module that one of mmseg's names, as a loss names the one that does its work."""
    for name in set(re.findall(r'\w+', _NOT_CODE.sub(' ', _mmseg_source(function)))):
        yield from (helper for helper in _functions_in(function.__globals__.get(name)) if _mmseg_source(helper))


def is_built_in_function(member: Any) -> bool:
    """True too for a member that is no function, such as a list of class names."""
    for function in _functions_in(member):
        if _package_of(function) not in (*_PACKAGES, *_PYTHONS_OWN):
            return False
        if _was_edited(function) or any(map(_was_edited, _helpers_of(function))):
            return False
    return True


def runs_built_in(cls: type, methods: Collection[str]) -> bool:
    """Whether these methods are built in, in ``cls`` and in the bases that ``super()`` would reach."""
    return all(is_built_in_function(vars(base).get(name)) for base in cls.__mro__ for name in methods)


def is_built_in(cls: type) -> bool:
    """Whether making and using an instance runs only built-in code. A subclass that only sets values does."""
    if not any(base.__module__.partition('.')[0] in _PACKAGES for base in cls.__mro__):
        return False
    methods = {name for base in cls.__mro__ for name in vars(base)}
    return runs_built_in(cls, methods - {'__repr__'})
