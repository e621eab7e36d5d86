/* Turns a GPU's device code into text that clang compiles for the host, after runner/prelude.hip. */
#pragma once

#include "core/base/text.h"

void emulator_translate(struct rk_text *source);
