#ifndef PGD_CHANGELOG_WRITER_H
#define PGD_CHANGELOG_WRITER_H

extern void pgd_writer_install(void);

#endif
