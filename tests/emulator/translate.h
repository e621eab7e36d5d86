/* Turns a GPU's device code into text that clang compiles for the host, after runner/prelude.hip. */
#ifndef RK_EMULATOR_TRANSLATE_H
#define RK_EMULATOR_TRANSLATE_H

#include "core/base/text.h"

void emulator_translate(struct rk_text *source);

#endif
