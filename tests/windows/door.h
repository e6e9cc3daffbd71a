#pragma once

struct Door {
  __attribute__((sysv_abi)) void* (*open)(const char* path, int flags);
  __attribute__((sysv_abi)) void* (*find)(void* library, const char* name);
};

/// An address that neither Linux nor Wine gives out.
#define DOOR ((struct Door*)0x6f0000000000)
