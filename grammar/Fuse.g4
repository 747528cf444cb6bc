// The .fuse language: rules, operators, pipelines, tests and graphs. See docs/language.md.
//
// Rule files are parsed at every start, so no decision here needs the rules around it (SLL prediction suffices),
// and all but one are settled by two tokens.
grammar Fuse;

file : declaration* EOF ;

declaration
  : version | importing | option | definition | externOp | externFn | ruleDefinition | pipeline | test | graph
  ;

version   : 'version' NUMBER ;
importing : 'import' STRING ;
option    : 'option' name '=' expression ;

// Ops and patterns.

definition : kind=('op' | 'pattern') name parameters spellings ;
externOp   : 'extern' 'op' name parameters results? spellings? ;
externFn   : 'extern' 'fn' name parameters results? ;

parameters : '(' (parameter (',' parameter)* ','?)? ')' ;
parameter  : modifier=('out' | 'inout' | 'const' | '..')? name annotation? ('=' expression)? ;
results    : '->' (type (',' type)* | '(' type (',' type)* ')') ;

spellings : (('=' | extend='|=') '|'? spelling | block guard?) ('|' spelling)* ;
spelling  : (block | expression (',' expression)*) guard? ;
block     : '{' (line | guard)* 'return' expression (',' expression)* guard? '}' ;
guard     : 'where' expression ;

line   : target (',' target)* arrow=('=' | '->') expression mark* ;  // only a graph heeds marks
target : name annotation? ;

// Rules and pipelines.

ruleDefinition : 'rule' name ('priority' expression)? '{' clause* '}' ;
clause         : matching | through | guard | fuse | rewrite ;
matching       : 'match' (lines | line | expression) ;
through        : 'through' name ;
fuse           : 'fuse' (grow='grow' ('as' name)?)? ;
rewrite        : 'rewrite' (lines | line) ;
lines          : '{' line* '}' ;

pipeline   : 'pipeline' name '{' pass* '}' ;
pass       : 'pass' name passOption* '{' (name ','?)* '}' ;
passOption : word='repeat' | word='when' expression | word=('before' | 'after') name ;

// Tests and graphs.

test        : 'test' STRING '{' testClause* '}' ;
testClause  : graph | option | word='assume' expression | word=('target' | 'pipeline' | 'disable') (name | STRING) | expect ;
expect      : 'expect' expectation (',' expectation)* ;
expectation : uses='uses'? name ':' NUMBER ;

graph      : 'graph' name? parameters guard* mark* '{' statement* 'return' (output (',' output)*)? '}' ;
statement  : line | region ;
region     : 'region' name arguments mark* '{' statement* 'return' (output (',' output)*)? '}' ;
mark       : '@' name arguments? ;
output     : expression ('as' name)? ;

// Types and expressions.

annotation : ':' type ;
type       : (name dims? | dims) ('strides' list)? ;
dims       : '[' (dim (',' dim)*)? ']' ;
dim        : '..' | expression ;

// Chains are flat, so that a long one cannot exhaust the stack. From loosest to tightest, operators bind as
// `or`, `and`, `not`, comparisons and `in`, `+ -`, `* / // %`, unary `-`, `**`.
expression
  : 'if' expression 'then' expression 'else' expression
  | operand annotation? (infix operand annotation?)*
  ;

infix
  : 'or' | 'and' | '==' | '!=' | '<' | '<=' | '>' | '>=' | 'not'? 'in' | '+' | '-' | '*' | '/' | '//' | '%' | '**'
  ;

operand   : prefix+=('-' | 'not')* constant='const'? primary subscript* ;
primary   : NUMBER | STRING | name (optional='?'? arguments)? | list | '(' expression steps? ')' ;
arguments : '(' (argument (',' argument)* ','?)? ')' ;
argument  : (name '=')? expression ;
list      : '[' (expression (each | (',' expression)* ','?))? ']' ;
each      : 'for' name (',' name)* 'in' expression (',' expression)* filter? ;
filter    : 'if' expression ;
steps     : each 'from' name '=' expression ;
subscript : '[' (first=bound (colon=':' last=bound?)? | colon=':' last=bound?) ']' ;
bound     : operand (infix operand)* ;  // in `a[i:j]`, `j` is no type

// Only `const`, `if` and `not`, which can start a value, are never names.
name
  : NAME | QUOTED_NAME
  | 'after' | 'and' | 'as' | 'assume' | 'before' | 'disable' | 'else' | 'expect' | 'extern' | 'fn' | 'for' | 'from'
  | 'fuse' | 'graph' | 'grow' | 'import' | 'in' | 'inout' | 'match' | 'op' | 'option' | 'or' | 'out' | 'pass' | 'pattern'
  | 'pipeline' | 'priority' | 'region' | 'repeat' | 'return' | 'rewrite' | 'rule' | 'strides' | 'target' | 'test'
  | 'then' | 'through' | 'uses' | 'version' | 'when' | 'where'
  ;

NAME        : LETTER PART* (('.' | '::') PART+)* ;
QUOTED_NAME : '`' (~[`\\\r\n] | '\\' ~[\r\n])* '`' ;
STRING      : '"' (~["\\\r\n] | '\\' ~[\r\n])* '"' ;
NUMBER      : ([0-9]+ ('.' [0-9]*)? | '.' [0-9]+) ([eE] [+-]? [0-9]+)? ;
COMMENT     : '#' ~[\r\n]* -> channel(HIDDEN) ;
SPACE       : [ \t\f\r\n]+ -> skip ;
STRAY       : . ;  // left for the parser to report

fragment LETTER : [_\p{L}] ;
fragment PART   : LETTER | [0-9\p{M}] ;
