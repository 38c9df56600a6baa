#ifndef PGD_CATALOG_EXTENSION_H
#define PGD_CATALOG_EXTENSION_H

/* The version of the SQL objects that this library is written for. */
#define PGD_VERSION "0.2"

extern bool pgd_extension_is_installed(void);
extern Oid pgd_extension_owner(void);
extern bool pgd_extension_check_version(int elevel);

#endif
