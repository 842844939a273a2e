/** Strings become text nodes. `false`, `null` and `undefined` are omitted. */
export type Content = Node | string | false | null | undefined | readonly Content[];

type Attributes = Record<string, unknown>;
type TagName<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
type ElementFor<Selector> =
  TagName<Selector> extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[TagName<Selector>]
    : HTMLElement;

export function h<Selector extends string>(
  selector: Selector,
  attributesOrContent?: Attributes | Content,
  ...children: Content[]
): ElementFor<Selector>;
export function show(element: Element, ...children: Content[]): void;
export function focusOn(element: HTMLElement): void;
