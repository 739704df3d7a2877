"""Giving a file the permissions of another: who owns it, and who may read and write it."""

import ctypes
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_LINUX_ACL = "system.posix_acl_access"
_WINDOWS_ACL = 4  # DACL_SECURITY_INFORMATION


def copy_permissions(source: Path, target: Path) -> None:
    """As far as this user may set them, and the disk can hold them: FAT and some network drives hold none."""
    if sys.platform == "win32":
        _copy_windows_acl(source, target)
        return
    wanted = source.stat()
    mode = wanted.st_mode & 0o777
    with suppress(OSError):  # only a member may give a file to a group
        os.chown(target, -1, wanted.st_gid)
    if sys.platform == "linux":
        _copy_linux_acl(source, target)
    if target.stat().st_gid != wanted.st_gid:  # another group must get no more than everybody had
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        target.chmod(mode)
    with suppress(OSError):  # only root may give a file to another user
        os.chown(target, wanted.st_uid, -1)


if sys.platform == "linux":

    def _copy_linux_acl(source: Path, target: Path) -> None:
        with suppress(OSError):  # it may have inherited one from its folder
            os.removexattr(target, _LINUX_ACL)
        with suppress(OSError):  # most files have none
            os.setxattr(target, _LINUX_ACL, os.getxattr(source, _LINUX_ACL))


if sys.platform == "win32":

    def _copy_windows_acl(source: Path, target: Path) -> None:
        system = ctypes.windll.advapi32
        size = ctypes.c_ulong()
        system.GetFileSecurityW(str(source), _WINDOWS_ACL, None, 0, ctypes.byref(size))  # asks only for the size
        descriptor = ctypes.create_string_buffer(size.value)
        if system.GetFileSecurityW(str(source), _WINDOWS_ACL, descriptor, size, ctypes.byref(size)):
            system.SetFileSecurityW(str(target), _WINDOWS_ACL, descriptor)
