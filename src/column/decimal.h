/*
 * decimal.h
 *		Convert between numeric and scaled integers.
 */
#ifndef MT_DECIMAL_H
#define MT_DECIMAL_H

#define MT_DECIMAL_MAX_SCALE 18

extern const int64 mt_powers_of_ten[MT_DECIMAL_MAX_SCALE + 1];

/*
 * Split an untoasted numeric into value / 10^scale, where scale is its display
 * scale.  False for NaN, infinities and what int64 cannot hold.
 */
extern bool mt_decimal_from_numeric(Datum numeric, int64 *value, int *scale);

/* The same for up to 37 digits, and twice the scale. */
extern bool mt_decimal_from_long_numeric(Datum numeric, int128 *value, int *scale);

/*
 * The numeric value / 10^scale, palloc'd.  Any digits past display_scale must be
 * zero.
 */
extern Datum mt_decimal_to_numeric(int128 value, int scale, int display_scale);

/* The same in aligned memory of this size, of which it returns how much it needs. */
#define MT_NUMERIC_ROOM 32
extern Size mt_decimal_write(char *out, int128 value, int scale, int display_scale);

#endif
