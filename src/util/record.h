#ifndef PGD_UTIL_RECORD_H
#define PGD_UTIL_RECORD_H

#include "util/json.h"

typedef enum PgdMemberType
{
	PGD_MEMBER_BOOL,
	PGD_MEMBER_INT,
	PGD_MEMBER_OID,
	PGD_MEMBER_OIDS,
	PGD_MEMBER_INT64,
	PGD_MEMBER_REAL,
	PGD_MEMBER_ENUM, /* detail: its names, ending in NULL */
	PGD_MEMBER_TEXT,
	PGD_MEMBER_TEXTS,
	PGD_MEMBER_JSON,
	PGD_MEMBER_CODED,  /* a constant's pointer; detail: its PgdCodec */
	PGD_MEMBER_RECORD, /* a pointer; detail: its PgdRecord */
	PGD_MEMBER_RECORDS /* a List of them; detail: their PgdRecord */
} PgdMemberType;

/* Converts a member that has a JSON form of its own. */
typedef struct PgdCodec
{
	const void *(*decode)(const Jsonb *json);
	Jsonb *(*encode)(const void *value);
} PgdCodec;

typedef struct PgdMember
{
	const char *key;
	int key_length;
	PgdMemberType type;
	size_t offset;
	size_t size;
	const void *detail;
} PgdMember;

/* How a struct is stored. */
typedef struct PgdRecord
{
	size_t size;
	const PgdMember *members;
	int count;
	int format;
} PgdRecord;

/* The key is what is stored; the member's name is free to change. */
#define PGD_MEMBER(key, owner, member, type, detail)                           \
	{                                                                          \
		key, sizeof(key) - 1, PGD_MEMBER_##type, offsetof(owner, member),      \
			sizeof(((owner *) NULL)->member), detail                           \
	}

/* A record that is stored by itself, in the given format. */
#define PGD_RECORD(owner, members, format)                                     \
	{                                                                          \
		sizeof(owner), members, lengthof(members), format                      \
	}

/* A record that is only stored inside another, whose format covers it. */
#define PGD_INNER_RECORD(owner, members) PGD_RECORD(owner, members, 0)

extern Jsonb *pgd_record_write(const PgdRecord *record, const void *value);
extern void *pgd_record_read(const PgdRecord *record, const Jsonb *json);
extern void *pgd_record_copy(const PgdRecord *record, const void *value);
extern int pgd_record_enum(const char *const *names, const char *name);

#endif
