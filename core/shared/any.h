/* For host and device code: what a generic kernel's source has in place of a field that it takes at run time.
 *
 * Compile-time inputs: none. */
#pragma once

#define RK_ANY (-1)
#define RK_ANY_BUT_BLOCK (-2) /* For a kind of scales: none, a tensor's or rows'. */
