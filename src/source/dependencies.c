/*
 * dependencies.c
 *		Reads what, besides its columns' types, gives a source its values.
 *
 * Like read_shape.c, this opens no user table and so waits for no lock. Queries
 * and expressions are compared as parse trees, which a rename leaves alone.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "nodes/parsenodes.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "source/dependencies.h"
#include "util/syscatalog.h"
#include "util/text.h"

/* Fields of a parse tree that have no bearing on the values that it yields. */
static const char *const incidental[] = {
	"location",		 "stmt_location",	 "stmt_len",	   "list_start",
	"list_end",		 "rexpr_list_start", "rexpr_list_end", "alias",
	"eref",			 "varnosyn",		 "varattnosyn",	   "vartype",
	"vartypmod",	 "varcollid",		 "joinaliasvars",  "joinleftcols",
	"joinrightcols", "selectedCols",	 "checkAsUser",	   "resname",
	"resno",		 "resorigtbl",		 "resorigcol",	   "hasSubLinks",
	"hasWindowFuncs"};

/* Options of a foreign table or column that say which data it shows. */
static const char *const locating[] = {
	"schema_name", "table_name", "column_name", "schema",
	"table",	   "query",		 "filename",	"program"};

static bool
is_one_of(const char *word, size_t length, const char *const *words,
		  size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strlen(words[i]) == length && strncmp(words[i], word, length) == 0)
			return true;
	return false;
}

void
pgd_dependencies_add(PgdDependencies *into, PgdDependencyKind kind, char *key,
					 char *value, char *what)
{
	PgdDependency *dependency = palloc(sizeof(PgdDependency));

	*dependency = (PgdDependency){kind, key, value, what};
	into->dependencies = lappend(into->dependencies, dependency);
}

static void
watch(PgdDependencies *into, Oid object)
{
	if (object >= FirstNormalObjectId)
		*into->watched = list_append_unique_oid(*into->watched, object);
}

static bool
is_known(const PgdDependencies *into, const char *key)
{
	foreach_ptr(PgdDependency, dependency, into->dependencies)
		if (strcmp(dependency->key, key) == 0)
			return true;
	return false;
}

static char *
hash_text(const char *text)
{
	return psprintf(UINT64_FORMAT, pgd_text_hash(text));
}

/* Returns a hash of a node tree's text, without its incidental fields. */
char *
pgd_dependencies_digest(const char *tree)
{
	StringInfoData kept;
	int depth = 0;
	int skipping = -1; /* the depth of the field that is being left out */

	initStringInfo(&kept);
	for (const char *c = tree; *c; c++)
	{
		bool field = c[0] == ' ' && c[1] == ':';

		if (depth == skipping && (field || *c == '}'))
			skipping = -1;
		if (skipping < 0 && field &&
			is_one_of(c + 2, strcspn(c + 2, " "), incidental,
					  lengthof(incidental)))
			skipping = depth;
		if (*c == '\\' && c[1])
			c++;
		else
			depth += (*c == '{' || *c == '(') - (*c == '}' || *c == ')');
		if (skipping < 0)
			appendStringInfoChar(&kept, *c);
	}
	return hash_text(kept.data);
}

/* Adds a row of pg_constraint, if it is a check. */
void
pgd_dependencies_of_check(PgdDependencies *into, HeapTuple tuple,
						  TupleDesc desc)
{
	Form_pg_constraint check = (Form_pg_constraint) GETSTRUCT(tuple);

	/* By name, as a retype makes the constraint again. */
	if (check->contype == CONSTRAINT_CHECK)
		pgd_dependencies_add(into, PGD_DEPENDENCY_CHECK,
							 psprintf("check %s", NameStr(check->conname)),
							 pgd_dependencies_digest(pgd_syscatalog_text(
								 tuple, desc, Anum_pg_constraint_conbin)),
							 psprintf("check \"%s\"", NameStr(check->conname)));
}

static void
add_enum(PgdDependencies *into, Oid type)
{
	foreach_ptr(HeapTupleData, tuple,
				pgd_syscatalog_scan(EnumRelationId, EnumTypIdLabelIndexId,
									Anum_pg_enum_enumtypid, type, NULL))
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(tuple);

		pgd_dependencies_add(
			into, PGD_DEPENDENCY_LABEL, psprintf("label %u", label->oid),
			NameStr(label->enumlabel),
			psprintf("label \"%s\"", NameStr(label->enumlabel)));
	}
}

/* Adds a composite type's attributes, whose names are its keys in Druid. */
static void
add_composite(PgdDependencies *into, Oid relid)
{
	watch(into, relid);
	foreach_ptr(HeapTupleData, tuple,
				pgd_syscatalog_scan(AttributeRelationId,
									AttributeRelidNumIndexId,
									Anum_pg_attribute_attrelid, relid, NULL))
	{
		Form_pg_attribute part = (Form_pg_attribute) GETSTRUCT(tuple);
		char *name = NameStr(part->attname);

		if (part->attnum < 1)
			continue;
		pgd_dependencies_add(
			into,
			part->attisdropped ? PGD_DEPENDENCY_MEANING : PGD_DEPENDENCY_LABEL,
			psprintf("attribute %u %d", relid, part->attnum),
			psprintf("%s %u", name, part->atttypid),
			part->attisdropped ? "a dropped attribute"
							   : psprintf("attribute \"%s\" %s", name,
										  format_type_be(part->atttypid)));
		pgd_dependencies_of_type(into, part->atttypid);
	}
}

/* Adds the labels, attributes and checks of a type and of those inside it. */
void
pgd_dependencies_of_type(PgdDependencies *into, Oid type)
{
	HeapTuple tuple;
	Form_pg_type form;
	TupleDesc desc = NULL;

	if (type < FirstNormalObjectId)
		return;
	check_stack_depth();
	tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_type) GETSTRUCT(tuple);
	watch(into, type);
	if (form->typtype == TYPTYPE_ENUM)
		add_enum(into, type);
	else if (form->typtype == TYPTYPE_COMPOSITE)
		add_composite(into, form->typrelid);
	else if (form->typtype == TYPTYPE_DOMAIN)
	{
		foreach_ptr(
			HeapTupleData, check,
			pgd_syscatalog_scan(ConstraintRelationId, ConstraintTypidIndexId,
								Anum_pg_constraint_contypid, type, &desc))
			pgd_dependencies_of_check(into, check, desc);
		pgd_dependencies_of_type(into, form->typbasetype);
	}
	else if (form->typtype == TYPTYPE_RANGE)
		pgd_dependencies_of_type(into, get_range_subtype(type));
	else
		pgd_dependencies_of_type(into, form->typelem);
}

/* Hashes the options that locate foreign data, as one may hold a secret. */
static char *
digest_options(const List *options, const char *start)
{
	List *parts = list_make1((char *) start);

	for (size_t i = 0; i < lengthof(locating); i++)
		foreach_ptr(DefElem, option, options)
			if (strcmp(option->defname, locating[i]) == 0)
				parts = lappend(parts, defGetString(option));
	return hash_text(pgd_text_join(parts, "\n"));
}

void
pgd_dependencies_of_foreign_column(PgdDependencies *into, Oid relid, int attnum)
{
	pgd_dependencies_add(
		into, PGD_DEPENDENCY_MEANING, psprintf("remote %u %d", relid, attnum),
		digest_options(GetForeignColumnOptions(relid, (AttrNumber) attnum), ""),
		"the remote column that it reads");
}

/* Adds a table's row security, and what a foreign table points to. */
void
pgd_dependencies_of_table(PgdDependencies *into, Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;

	watch(into, relid);
	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_class) GETSTRUCT(tuple);
	if (form->relrowsecurity)
		pgd_dependencies_add(
			into, PGD_DEPENDENCY_POLICY, psprintf("security %u", relid), "",
			psprintf("row security on \"%s\"", NameStr(form->relname)));
	if (form->relkind == RELKIND_FOREIGN_TABLE)
	{
		ForeignTable *table = GetForeignTable(relid);

		pgd_dependencies_add(
			into, PGD_DEPENDENCY_MEANING, psprintf("remote %u", relid),
			digest_options(table->options, psprintf("%u", table->serverid)),
			psprintf("the remote table that \"%s\" reads",
					 NameStr(form->relname)));
	}
}

static void add_dependencies(PgdDependencies *into, Oid catalog, Oid object,
							 Oid self);

static void
add_function(PgdDependencies *into, Oid function)
{
	char *key = psprintf("function %u", function);
	HeapTuple tuple;
	bool null;
	Datum body;

	if (is_known(into, key))
		return;
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return;
	watch(into, function);
	body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &null);
	if (null)
		body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc,
							   &(bool){false});
	pgd_dependencies_add(
		into, PGD_DEPENDENCY_MEANING, key,
		null ? hash_text(TextDatumGetCString(body))
			 : pgd_dependencies_digest(TextDatumGetCString(body)),
		psprintf("function \"%s\"", get_func_name(function)));
	add_dependencies(into, ProcedureRelationId, function, InvalidOid);
}

/* A view's query, and the OID of the rule that holds it; NULL for a table. */
Query *
pgd_dependencies_view_query(Oid relid, Oid *rule)
{
	HeapTuple tuple = SearchSysCacheCopy2(RULERELNAME, ObjectIdGetDatum(relid),
										  CStringGetDatum(ViewSelectRuleName));
	bool null;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	*rule = ((Form_pg_rewrite) GETSTRUCT(tuple))->oid;
	return linitial(stringToNode(TextDatumGetCString(SysCacheGetAttr(
		RULERELNAME, tuple, Anum_pg_rewrite_ev_action, &null))));
}

/* Hashes what decides a view's rows, without its columns' expressions. */
static char *
digest_rows(const Query *query, Oid relid)
{
	Query *rows = copyObjectImpl(query);
	List *targets = rows->targetList;

	rows->targetList = NIL;
	foreach_ptr(TargetEntry, target, targets)
		if (target->ressortgroupref || rows->hasTargetSRFs)
			rows->targetList = lappend(rows->targetList, target);
	foreach_ptr(RangeTblEntry, entry, rows->rtable)
		if (entry->relid == relid)
			entry->relid = InvalidOid;
	return pgd_dependencies_digest(nodeToString(rows));
}

static char *
digest_column(const Query *query, int attnum)
{
	foreach_ptr(TargetEntry, target, query->targetList)
		if (target->resno == attnum)
			return pgd_dependencies_digest(nodeToString(target->expr));
	return "";
}

/* Adds a column, or with attnum 0 a relation, that a view or function reads. */
static void
add_reference(PgdDependencies *into, Oid relid, int attnum)
{
	char *table_key = psprintf("rows %u", relid);
	char *column_key = psprintf("column %u %d", relid, attnum);
	char *name = get_rel_name(relid);
	Oid rule = InvalidOid;
	Query *query = pgd_dependencies_view_query(relid, &rule);

	if (name && !is_known(into, table_key))
	{
		pgd_dependencies_add(into, PGD_DEPENDENCY_MEANING, table_key,
							 query ? digest_rows(query, relid) : "",
							 psprintf("the query of view \"%s\"", name));
		pgd_dependencies_of_table(into, relid);
		if (query)
			add_dependencies(into, RewriteRelationId, rule, relid);
	}
	if (name == NULL || attnum < 1 || is_known(into, column_key))
		return;
	pgd_dependencies_add(
		into, PGD_DEPENDENCY_MEANING, column_key,
		query ? digest_column(query, attnum) : "",
		psprintf("column \"%s\" of \"%s\"",
				 get_attname(relid, (AttrNumber) attnum, false), name));
	pgd_dependencies_of_type(into, get_atttype(relid, (AttrNumber) attnum));
	if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE)
		pgd_dependencies_of_foreign_column(into, relid, attnum);
}

static void
add_dependencies(PgdDependencies *into, Oid catalog, Oid object, Oid self)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	check_stack_depth();
	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan =
		systable_beginscan(depend, DependDependerIndexId, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend on = (Form_pg_depend) GETSTRUCT(tuple);

		if (on->refclassid == RelationRelationId && on->refobjid != self)
			add_reference(into, on->refobjid, on->refobjsubid);
		else if (on->refclassid == ProcedureRelationId)
			add_function(into, on->refobjid);
		else if (on->refclassid == OperatorRelationId)
			add_function(into, get_opcode(on->refobjid));
		else if (on->refclassid == TypeRelationId)
			pgd_dependencies_of_type(into, on->refobjid);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
}

/* Adds a view's query and all that it reads, and each column's expression. */
void
pgd_dependencies_of_view(PgdDependencies *into, Oid relid, const List *columns)
{
	Oid rule = InvalidOid;
	Query *query = pgd_dependencies_view_query(relid, &rule);

	if (query == NULL)
		return;
	pgd_dependencies_add(into, PGD_DEPENDENCY_MEANING, "query",
						 digest_rows(query, relid), "the view's query");
	add_dependencies(into, RewriteRelationId, rule, relid);
	foreach_ptr(PgdColumn, column, columns)
	{
		PgdDependencies own = {column->dependencies, into->watched};

		pgd_dependencies_add(&own, PGD_DEPENDENCY_MEANING, "expression",
							 digest_column(query, column->attnum),
							 "its expression");
		column->dependencies = own.dependencies;
	}
}
