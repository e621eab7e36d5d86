# Contracts LLVM IR as the GPUs' compilers do: an addition or subtraction takes a product unrounded, even if the product
# has other users, which get it rounded. The host's compiler fuses only a product that has one user.
BEGIN { FS = ",? +" }
/^define/ { split("", first) }

# As in "  %3 = fadd contract float %1, %2". A fused one becomes a call of the C library.
$5 == "contract" && $6 ~ /^(float|double)$/ {
    if ($4 == "fmul") {
        first[$2] = $7
        second[$2] = $8
    } else if ($4 ~ /^f(add|sub)$/ && ($7 in first || $8 in first)) {
        right = "%signed" NR
        print right, "= fmul", $6, ($7 in first ? $8 : first[$8]) ",", ($4 == "fsub" ? "-1.0" : "1.0")
        printf "%s = call %s @%s", $2, $6, ($6 == "float" ? "fmaf" : "fma")
        if ($7 in first)
            printf "(%s %s, %s %s, %s %s)\n", $6, first[$7], $6, second[$7], $6, right
        else
            printf "(%s %s, %s %s, %s %s)\n", $6, right, $6, second[$8], $6, $7
        next
    }
}
{ print }
END { print "declare float @fmaf(float, float, float)\ndeclare double @fma(double, double, double)" }
