#ifndef PGD_VERSION_H
#define PGD_VERSION_H

/* The version of the SQL objects that this library is written for. */
#define PGD_VERSION "0.2"

extern bool pgd_version_check(int elevel);

#endif
